"""Making, listing and reading chats."""

import asyncio
from typing import Annotated, Any, Literal, TypeVar

from litestar import Response, Router, get, post
from litestar.params import FromPath, FromQuery, QueryParameter
from pydantic import BaseModel, Field

from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.filing import FileChat
from minutebook_events.chat.state import Chat, ChatSummary, Message
from minutebook_gateway.native.filters import ChatFilter
from minutebook_gateway.web.call import Call
from minutebook_log.cursor import Cursor, Mark
from minutebook_views.chat_query import Order

LONGEST_TITLE = 1000

_Whole = TypeVar("_Whole", bound="ChatWithMessages")
_MANY_MESSAGES = 200
_BOOKKEEPING = {"former_titles", "deleted_messages"}


class NewChat(BaseModel):
    title: str | None = Field(None, max_length=LONGEST_TITLE)
    folder_id: str | None = None


class ChatWithMessages(ChatSummary):
    messages: list[Message] = Field(description="Oldest first. A running reply has its text so far.")


class WholeChat(ChatWithMessages):
    cursor: str = Field(description="Follow the events from here to miss nothing, and see nothing twice.")

    @classmethod
    def of(cls, chat: Chat, cursor: Cursor) -> "WholeChat":
        return cls(**dict(chat) | {"messages": list(chat.messages.values()), "cursor": str(cursor)})


class ListedChat(ChatSummary):
    """Without its extras, which may be large."""

    snippet: str | None = Field(None, description="In a search, the text round the longest word.")


class ChatPage(BaseModel):
    data: list[ListedChat]
    next: str | None = Field(description="Send this as `after` for the next page.")


@post()
async def create_chat(request: Call, data: NewChat | None = None) -> WholeChat:
    """Makes an empty chat."""
    gateway, data = request.gateway, data or NewChat(title=None)
    command = CreateChat((await request.ids()).make("chat"), door="native", title=data.title)
    await gateway.library.check_folder(request.actor, data.folder_id)
    filing = [FileChat(data.folder_id)] if data.folder_id else []
    chat, sequence = await gateway.write(command.chat_id, request.actor, command, *filing)
    if chat.messages:  # A late retry: the chat has moved on.
        return WholeChat.of(*await gateway.reading.chat(chat.id, request.actor))
    return WholeChat.of(chat, Cursor(Mark(sequence + 1)))


@get()
async def list_chats(
    request: Call,
    search: FromQuery[str | None] = None,
    door: FromQuery[list[str] | None] = None,
    folder_id: FromQuery[str | None] = None,
    subfolders: FromQuery[bool] = False,
    tag: FromQuery[list[str] | None] = None,
    filed: FromQuery[bool | None] = None,
    pinned: FromQuery[bool | None] = None,
    archived: FromQuery[bool | None] = None,
    shared: FromQuery[bool | None] = None,
    active: FromQuery[bool | None] = None,
    order: FromQuery[Order] = "updated",
    direction: FromQuery[Literal["asc", "desc"] | None] = None,
    limit: Annotated[int, QueryParameter(ge=1, le=1000)] = 100,
    after: FromQuery[str | None] = None,
) -> Response[ChatPage]:
    """The caller's chats from every door, but for deleted ones. The most recently updated come first."""
    switches = {"filed": filed, "pinned": pinned, "archived": archived, "shared": shared, "active": active}
    where = ChatFilter(search=search, door=door, folder_id=folder_id, subfolders=subfolders, tag=tag, **switches)
    descending = direction == "desc" if direction else order != "title"
    query = await where.query(request, order=order, descending=descending, limit=limit + 1, after=after)
    rows = await request.gateway.library.find(request.actor, query)
    page = ChatPage(
        data=[ListedChat(**vars(row.chat), snippet=row.snippet) for row in rows[:limit]],
        next=rows[limit - 1].cursor(order) if len(rows) > limit else None,
    )
    return _written(page.model_dump_json(exclude={"data": {"__all__": {"extras", *_BOOKKEEPING}}}))


@get("/{chat_id:str}")
async def read_chat(request: Call, chat_id: FromPath[str]) -> Response[WholeChat]:
    """A chat with its whole tree. One that was deleted can still be read here, and is marked `hidden`."""
    return await answer_with(WholeChat.of(*await request.gateway.reading.chat(chat_id, request.actor)))


async def answer_with(chat: _Whole) -> Response[_Whole]:
    """A long chat is written in a thread, a message at a time, so that other requests go on meanwhile."""

    def written() -> str:
        messages = ",".join(message.model_dump_json() for message in chat.messages)
        return f'{chat.model_dump_json(exclude={"messages", *_BOOKKEEPING})[:-1]},"messages":[{messages}]}}'

    return _written(await asyncio.to_thread(written) if len(chat.messages) > _MANY_MESSAGES else written())


def _written(json: str) -> Response[Any]:
    return Response(json.encode(), media_type="application/json")


router = Router("/chats", route_handlers=[create_chat, list_chats, read_chat], tags=["Chats"])
