"""Finds what a repeated request started, before anything is asked of today's models, tools, queues or quotas."""

from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.web.request import GatewayRequest


async def earlier_turn(
    request: GatewayRequest, ids: RequestIds, named_chat: str | None = None, *, waits: bool = True
) -> Turn | None:
    """Finds the turn that an earlier request with the same idempotency key started.

    It is in the chat that the request names, made, or was threaded onto. A caller that `waits` was told to retry a
    transient failure, and so is not given that failure again.
    """
    if ids.fingerprint is None:
        return None
    gateway = request.gateway
    for chat_id in filter(None, (named_chat, ids.make("chat"))):
        if turn := await gateway.turns.earlier(request.actor, chat_id, ids, unless_failed=waits):
            return turn
    threaded = None if named_chat else await gateway.threads.chosen_chat(ids)
    return await gateway.turns.earlier(request.actor, threaded, ids, unless_failed=waits) if threaded else None
