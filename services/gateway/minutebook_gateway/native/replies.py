"""Sending messages, and starting, listing and cancelling replies."""

from datetime import datetime
from typing import Annotated

from litestar import Response, Router, get, post
from litestar.params import FromPath
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from minutebook_events.chat.commands import AddMessages, Draft, Parent, Place
from minutebook_events.chat.state import Message
from minutebook_events.options import Options
from minutebook_events.parts import Part, Role
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.fields import text_as_list
from minutebook_log.cursor import Cursor, Mark


class AskedOptions(Options):
    model_config = ConfigDict(extra="forbid")


class NewReply(BaseModel):
    model_config = ConfigDict(extra="forbid")

    parent_id: str | None = Field(None, description="Left out: the chat's head. Null: a new root.")
    model: str | None = Field(None, description="Left out: the default model.")
    options: AskedOptions = AskedOptions()

    @property
    def parent(self) -> Parent:
        return self.parent_id if "parent_id" in self.model_fields_set else Place.HEAD


class NewMessage(NewReply):
    content: Annotated[
        list[Part], BeforeValidator(text_as_list), Field(min_length=1, description="Parts, or a string.")
    ]
    role: Role = "user"
    reply: bool = Field(True, description="Whether the model is to answer.")

    @property
    def draft(self) -> Draft:
        return Draft(self.role, tuple(self.content))


class Accepted(BaseModel):
    chat_id: str
    message_id: str | None
    reply_id: str | None
    cursor: str = Field(description="Follow the chat's events from here to see the reply from its start.")


class RunningReply(BaseModel):
    chat_id: str
    reply_id: str
    model: str
    started_at: datetime


class RunningReplies(BaseModel):
    data: list[RunningReply]


@post("/chats/{chat_id:str}/messages")
async def send_message(request: Call, chat_id: FromPath[str], data: NewMessage) -> Response[Accepted]:
    """Adds a message and starts the reply, which runs on whether or not anyone follows it."""
    if data.reply:
        return await _start(request, chat_id, data, data.draft)
    message_id = (await request.ids()).make("msg")
    command = AddMessages({message_id: data.draft}, data.parent)
    chat, sequence = await request.gateway.write(chat_id, request.actor, command)
    cursor = Cursor(
        Mark(sequence + 1), {id: Mark() for reply_id in chat.active for id in chat.reply(reply_id).streaming}
    )
    return Response(Accepted(chat_id=chat_id, message_id=message_id, reply_id=None, cursor=str(cursor)))


@post("/chats/{chat_id:str}/replies")
async def start_reply(request: Call, chat_id: FromPath[str], data: NewReply | None = None) -> Response[Accepted]:
    """Answers a message that is already there. A second reply to one message is a sibling of the first."""
    return await _start(request, chat_id, data or NewReply())


@post("/chats/{chat_id:str}/replies/{reply_id:str}/cancel", status_code=200)
async def cancel_reply(request: Call, chat_id: FromPath[str], reply_id: FromPath[str]) -> Message:
    """Ends a reply and keeps its text. One that has already ended stays as it is."""
    await request.gateway.log.endings.cancel(chat_id, reply_id, request.actor)
    return (await request.gateway.reading.from_the_log(chat_id, request.actor)).messages[reply_id]


@get("/replies")
async def list_active_replies(request: Call) -> RunningReplies:
    """The caller's replies that are queued or running, oldest first."""
    rows = await request.gateway.reading.active_replies(request.actor)
    return RunningReplies(data=[RunningReply.model_validate(row, from_attributes=True) for row in rows])


async def _start(request: Call, chat_id: str, asked: NewReply, *drafts: Draft) -> Response[Accepted]:
    ask = Ask(chat_id, drafts, asked.model, Options(**dict(asked.options)), parent=asked.parent)
    turn = await request.gateway.turns.start(request.actor, ask, await request.ids())
    message_id = turn.message_ids[0] if drafts else None
    accepted = Accepted(chat_id=chat_id, message_id=message_id, reply_id=turn.reply_ids[0], cursor=str(turn.cursor))
    return Response(accepted, headers={"x-chat-id": chat_id})


router = Router("/", route_handlers=[send_message, start_reply, cancel_reply, list_active_replies], tags=["Replies"])
