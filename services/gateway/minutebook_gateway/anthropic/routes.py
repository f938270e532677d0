"""`POST /v1/messages`, and its token count."""

from functools import partial

from litestar import post
from litestar.types import ASGIApp

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.decide import check_options
from minutebook_gateway.anthropic.request import MessageRequest, Prompt
from minutebook_gateway.anthropic.voice import MessageVoice
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.web.answering import answer
from minutebook_gateway.web.call import Call
from minutebook_log import counting


@post()
async def create_message(request: Call) -> ASGIApp:
    body, ids = await request.parsed(MessageRequest), await request.ids()
    chat = CreateChat(ids.make("chat"), door="anthropic", extras=body.extras("metadata") | body.naming)
    ask = Ask(
        chat,
        await request.aside_if_large(body.drafts),
        body.model,
        body.options(max_tokens=body.max_tokens),
        person=body.person,
    )
    return await answer(request, ask, ids, partial(MessageVoice, body), stream=body.stream)


@post("/count_tokens", status_code=200)
async def count_tokens(request: Call) -> JsonObject:
    body = await request.parsed(Prompt)
    check_options(options := body.options())
    model = await request.gateway.turns.served_model(body.model)
    request.gateway.quotas.check_model(request.actor, model, body.person)
    return {"input_tokens": await counting.count_tokens(request.gateway.log.bus, model, body.drafts(), options)}
