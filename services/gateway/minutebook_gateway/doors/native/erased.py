"""Tells a client which of the chats that it holds have been erased, so that it can drop their words."""

from litestar import post
from pydantic import BaseModel, Field

from minutebook_audit.queries import AuditQueries
from minutebook_gateway.web.request import GatewayRequest
from minutebook_log.nats.layout import is_id


class ChatIds(BaseModel, extra="forbid"):
    chats: list[str] = Field(max_length=1000)


@post("/erased", status_code=200, tags=["Chats"])
async def find_erased(request: GatewayRequest, data: ChatIds) -> ChatIds:
    """Those of these chats that are erased. It shows nothing of any chat, and so is no look."""
    gateway = request.gateway
    ids = {gateway.log.chats.subject(id): id for id in data.chats if is_id(id)}
    erased = await AuditQueries(gateway.log, gateway.views).erased_among(list(ids))
    return ChatIds(chats=[id for subject, id in ids.items() if subject in erased])
