"""Making, listing and reading chats."""

from typing import Annotated

from litestar import Router, get, post
from litestar.params import FromPath, QueryParameter
from pydantic import BaseModel, Field

from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.state import Chat, ChatSummary, Message
from minutebook_gateway.web.call import Call
from minutebook_log.cursor import Cursor, Mark
from minutebook_views.listing import ChatQuery


class NewChat(BaseModel):
    title: str | None = Field(None, max_length=1000)


class WholeChat(ChatSummary):
    messages: list[Message] = Field(description="Oldest first. A running reply has its text so far.")
    cursor: str = Field(description="Follow the events from here to miss nothing, and see nothing twice.")

    @classmethod
    def of(cls, chat: Chat, cursor: Cursor) -> "WholeChat":
        return cls(**dict(chat) | {"messages": list(chat.messages.values()), "cursor": str(cursor)})


class ChatPage(BaseModel):
    data: list[ChatSummary]
    next: str | None = Field(description="Send this as `before` for the next page.")


@post()
async def create_chat(request: Call, data: NewChat | None = None) -> WholeChat:
    """Makes an empty chat."""
    command = CreateChat((await request.ids()).make("chat"), door="native", title=data.title if data else None)
    chat, sequence = await request.gateway.write(command.chat_id, request.actor, command)
    if chat.messages:  # A late retry: the chat has moved on.
        return WholeChat.of(*await request.gateway.reading.chat(chat.id, request.actor))
    return WholeChat.of(chat, Cursor(Mark(sequence + 1)))


@get()
async def list_chats(
    request: Call,
    limit: Annotated[int, QueryParameter(ge=1, le=1000)] = 100,
    before: Annotated[str | None, QueryParameter()] = None,
) -> ChatPage:
    """The caller's chats from every door, the most recently changed first."""
    async with request.gateway.reading.listing(request.actor) as listing:
        rows = await listing.find(ChatQuery(limit=limit + 1, after=before))
    more = rows[limit - 1].cursor("updated") if len(rows) > limit else None
    return ChatPage(data=[chat for chat, _ in rows[:limit]], next=more)


@get("/{chat_id:str}")
async def read_chat(request: Call, chat_id: FromPath[str]) -> WholeChat:
    """A chat with its whole tree."""
    return WholeChat.of(*await request.gateway.reading.chat(chat_id, request.actor))


router = Router("/chats", route_handlers=[create_chat, list_chats, read_chat], tags=["Chats"])
