"""Editing, deleting and rating messages, and turning to another branch."""

from litestar import Router, delete, patch, put
from litestar.params import FromPath, FromQuery
from pydantic import BaseModel, ConfigDict, Field

from minutebook_events.chat.message_edits import DeleteMessage, EditMessage, Feedback, MoveHead, RateMessage
from minutebook_events.chat.state import ChatSummary, Message
from minutebook_gateway.web.request import GatewayRequest


class MessageEdit(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str
    append: bool = Field(False, description="Add it to the text that is there.")


class Rating(BaseModel):
    feedback: Feedback | None = Field(description="Null takes it back.")


class HeadChange(BaseModel):
    message_id: str


@patch("/messages/{message_id:str}")
async def edit_message(
    request: GatewayRequest, chat_id: FromPath[str], message_id: FromPath[str], data: MessageEdit
) -> Message:
    """Replaces a message's text, and leaves its other parts. The record keeps the old text."""
    command = EditMessage(message_id, data.text, data.append)
    chat = await request.gateway.library.write(chat_id, request.actor, command)
    return chat.messages[message_id]


@delete("/messages/{message_id:str}", status_code=200)
async def delete_message(
    request: GatewayRequest, chat_id: FromPath[str], message_id: FromPath[str], with_children: FromQuery[bool] = False
) -> ChatSummary:
    """Takes a message out of the chat, and hangs what was below it on its parent. The record keeps it."""
    chat = await request.gateway.library.write(chat_id, request.actor, DeleteMessage(message_id, with_children))
    return ChatSummary(**dict(chat))


@put("/messages/{message_id:str}/feedback")
async def rate_message(
    request: GatewayRequest, chat_id: FromPath[str], message_id: FromPath[str], data: Rating
) -> Message:
    chat = await request.gateway.library.write(chat_id, request.actor, RateMessage(message_id, data.feedback))
    return chat.messages[message_id]


@put("/head")
async def move_head(request: GatewayRequest, chat_id: FromPath[str], data: HeadChange) -> ChatSummary:
    """Turns to another branch: the next message goes under this one."""
    chat = await request.gateway.library.write(chat_id, request.actor, MoveHead(data.message_id))
    return ChatSummary(**dict(chat))


router = Router(
    "/chats/{chat_id:str}", route_handlers=[edit_message, delete_message, rate_message, move_head], tags=["Editing"]
)
