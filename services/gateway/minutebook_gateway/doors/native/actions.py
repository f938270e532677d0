"""What a user does to a widget."""

from litestar import Response, post
from litestar.params import FromPath
from pydantic import Field

from minutebook_events.agenda import Action
from minutebook_gateway.doors.native.replies import Accepted, NewReply, start_turn
from minutebook_gateway.web.request import GatewayRequest


class NewAction(NewReply):
    action: Action = Field(description="A widget's `onClickAction`, with the widget's id.")


@post("/chats/{chat_id:str}/actions", tags=["Replies"])
async def take_action(request: GatewayRequest, chat_id: FromPath[str], data: NewAction) -> Response[Accepted]:
    """Starts a reply with the plug-in's handler. The model answers only if the handler asks for that."""
    await request.gateway.chats.load(chat_id, request.actor, even_deleted=True)
    return await start_turn(request, chat_id, data, action=data.action)
