"""Chats as the routes load and return them.

A large one is worked on in a thread, so that it blocks no other request.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from litestar import Response
from pydantic_core import to_json

from minutebook_events.chat.commands import ChatCommand
from minutebook_events.chat.state import Chat
from minutebook_gateway.core.chats.library import size_of
from minutebook_gateway.protocols.openwebui.to_document import record_of
from minutebook_gateway.web.request import GatewayRequest
from minutebook_runtime.concurrency import in_thread_if_large

Json: TypeAlias = Response[bytes]

_T = TypeVar("_T")


async def load_chat(request: GatewayRequest, chat_id: str) -> Chat:
    return await request.gateway.chats.load(chat_id, request.actor)


async def in_thread_if_large_chat(request: GatewayRequest, chat: Chat, work: Callable[..., _T], *arguments: Any) -> _T:
    return await in_thread_if_large(size_of(chat) + len(await request.body()), work, *arguments)


async def change_and_respond(request: GatewayRequest, chat_id: str, *commands: ChatCommand) -> Json:
    return await chat_response(request, await request.gateway.library.write(chat_id, request.actor, *commands))


async def write_large(request: GatewayRequest, chat_id: str, commands: Sequence[ChatCommand]) -> Chat:
    """Writes commands that are as large as the request's body."""
    return await request.gateway.library.write(chat_id, request.actor, *commands, size=len(await request.body()))


async def chat_response(request: GatewayRequest, chat: Chat) -> Json:
    """Returns a stored chat as a response, adding the text so far of its running replies."""
    running = {id: await request.gateway.live.so_far(chat, id) for id in chat.active}
    return json_response(await encode_chat(chat.model_copy(update={"messages": chat.messages | running})))


async def encode_chat(chat: Chat, **other: Any) -> bytes:
    return await in_thread_if_large(size_of(chat), lambda: to_json(record_of(chat) | other))


def json_response(body: bytes) -> Json:
    return Response(body, media_type="application/json", status_code=200)
