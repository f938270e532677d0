"""`POST /v1/messages`, and its token count."""

from functools import partial

from litestar import post
from litestar.types import ASGIApp

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.decide import check_options
from minutebook_formats.upstream.messages.marks import API
from minutebook_formats.upstream.providers import PROVIDERS, api_of, provider_of
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_gateway.doors.anthropic.encoder import MessageEncoder
from minutebook_gateway.doors.anthropic.request import MessageRequest, PromptRequest
from minutebook_gateway.doors.anthropic.translation import Translation, imitated, passed_on
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.turn_response import respond_to_turn
from minutebook_settings import UpstreamModel, find_model

_PASSED_ON = ("anthropic-beta", "anthropic-version")


@post()
async def create_message(request: GatewayRequest) -> ASGIApp:
    body, ids = await request.parsed(MessageRequest), await request.ids()
    chat = CreateChat(ids.make("chat"), door="anthropic", extras=body.extras("metadata") | body.naming)
    drafts, options = await _translated(request, body)
    turn_request = TurnRequest(chat, drafts, body.model, options, person=body.person)
    encoder_for = partial(MessageEncoder, body, is_passed_on=options.api_extras is not None)
    return await respond_to_turn(request, turn_request, ids, encoder_for, stream=body.stream)


@post("/count_tokens", status_code=200)
async def count_tokens(request: GatewayRequest) -> JsonObject:
    body = await request.parsed(PromptRequest)
    drafts, options = await _translated(request, body)
    check_options(options)
    model = await request.gateway.turns.served_model_for(request.actor, body.model, body.person)
    return {"input_tokens": await request.gateway.turns.count_tokens(model, drafts, options)}


async def _translated(request: GatewayRequest, body: PromptRequest) -> Translation:
    models = request.gateway.settings.models
    name = find_model(models, body.model or request.gateway.quotas.default_model(request.actor, body.person))
    if not isinstance(model := models.get(name or ""), UpstreamModel):
        return await request.in_thread_if_large(imitated, body)
    if api_of(model, provider := provider_of(model) or "generic") == API:
        headers = {name: ",".join(request.headers.getall(name)) for name in _PASSED_ON if name in request.headers}
        return await request.in_thread_if_large(passed_on, body, headers)
    dialect = PROVIDERS[provider].chat
    keeps_marks = "cache_control" in dialect.carried and dialect.fields is not None
    return await request.in_thread_if_large(imitated, body, keeps_marks)
