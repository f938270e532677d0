"""`POST /v1/messages`, its token count, and the greeting that Claude Code asks for."""

from dataclasses import replace
from functools import partial

from litestar import post, route
from litestar.types import ASGIApp

from minutebook_events.agenda import Agenda
from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.decide import check_options
from minutebook_formats.upstream.messages.marks import API
from minutebook_formats.upstream.providers import PROVIDERS, api_of, provider_of
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_gateway.doors.anthropic.encoder import MessageEncoder
from minutebook_gateway.doors.anthropic.request import MessageRequest, PromptRequest
from minutebook_gateway.doors.anthropic.server_work import ServerWorkMerger
from minutebook_gateway.doors.anthropic.translation import Translation, imitated, passed_on
from minutebook_gateway.doors.anthropic.web_search import our_search
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.turn_response import respond_to_turn
from minutebook_settings import UpstreamModel, find_model

_PASSED_ON = ("anthropic-beta", "anthropic-version")


@post("/v1/messages")
async def create_message(request: GatewayRequest) -> ASGIApp:
    body, ids = await request.parsed_where_new(MessageRequest), await request.ids()
    chat = CreateChat(ids.make("chat"), door="anthropic", extras=body.extras("metadata") | body.naming)
    translation = await _translated(request, body)
    turn_request = TurnRequest(
        chat, translation.drafts, body.model, translation.options, purpose=translation.purpose, person=body.person
    )
    if search := translation.search:
        turn_request = replace(turn_request, tools=[search.tool], max_calls=search.max_uses)
    encoder_for = partial(MessageEncoder, body, translation)
    merger_for = partial(ServerWorkMerger, compacts=translation.purpose != "answer", search=search and search.tool.name)
    return await respond_to_turn(request, turn_request, ids, encoder_for, stream=body.stream, merger_for=merger_for)


@post("/v1/messages/count_tokens", status_code=200)
async def count_tokens(request: GatewayRequest) -> JsonObject:
    body = await request.parsed(PromptRequest)
    translation = await _translated(request, body)
    ours = (translation.search.tool,) if translation.search else ()
    check_options(translation.options, Agenda(tools=ours))
    asked = TurnRequest("", translation.drafts, body.model, translation.options, tools=ours, person=body.person)
    tokens = await request.gateway.turns.count_tokens(request.actor, asked)
    if translation.applied_edits is None:
        return {"input_tokens": tokens}
    cleared = sum(edit["cleared_input_tokens"] for edit in translation.applied_edits)
    return {"input_tokens": tokens, "context_management": {"original_input_tokens": tokens + cleared}}


@route("/api/hello", http_method=["GET", "HEAD"], opt={"exclude_from_auth": True})
async def hello() -> None:
    """Claude Code asks this as it starts, with no key, to open its connection."""


async def _translated(request: GatewayRequest, body: PromptRequest) -> Translation:
    models = request.gateway.settings.models
    await request.gateway.turns.assistants.catch_up_with(body.model)
    asked = request.gateway.turns.assistants.model_behind(request.actor, body.model, body.person)
    name = find_model(models, asked or request.gateway.quotas.default_model(request.actor, body.person))
    keeps_marks = False
    if isinstance(model := models.get(name or ""), UpstreamModel):
        row = PROVIDERS[provider := provider_of(model) or "generic"]
        if api_of(model, provider) == API:
            headers = {name: ",".join(request.headers.getall(name)) for name in _PASSED_ON if name in request.headers}
            search = None if row.searches_the_web else await our_search(request, body, upstream_may_search=True)
            return await request.in_thread_if_much_is_new(passed_on, body, search, headers)
        keeps_marks = "cache_control" in row.chat.carried and row.chat.fields is not None
    search = await our_search(request, body, upstream_may_search=False)
    # Passages are numbered anew in each request, so known ones cost as much as new ones.
    has_passages = await request.in_thread_if_much_is_new(any, (turn.has_passages for turn in body.messages))
    run = request.in_thread_if_large if has_passages else request.in_thread_if_much_is_new
    return await run(imitated, body, search, keeps_marks)
