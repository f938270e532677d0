"""A title, tags or follow-ups for messages that the caller sends. The answer is the model's own."""

from datetime import UTC, datetime
from functools import partial

from litestar import Router, post
from litestar.types import ASGIApp
from pydantic import Field

from minutebook_events.agenda import Chore
from minutebook_events.base import JsonObject
from minutebook_events.chat import chores
from minutebook_events.chat.commands import CreateChat, Draft
from minutebook_events.chat.state import Message
from minutebook_events.exports.open_webui import parts_of
from minutebook_events.parts import Text
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.openai.chat import ChatVoice
from minutebook_gateway.openwebui.document.keys import BLOCKING, LOCAL_DOOR
from minutebook_gateway.openwebui.document.values import role_of
from minutebook_gateway.openwebui.errors import form
from minutebook_gateway.openwebui.request import CompletionRequest
from minutebook_gateway.web.answering import answer
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.fields import Lenient


class Conversation(Lenient):
    model: str | None = None
    messages: list[JsonObject] = Field(min_length=1, max_length=20_000)


@post("/title/completions")
async def generate_title(request: Call) -> ASGIApp:
    return await _do(request, "title")


@post("/tags/completions")
async def generate_tags(request: Call) -> ASGIApp:
    return await _do(request, "tags")


@post("/follow_up/completions")
async def generate_follow_ups(request: Call) -> ASGIApp:
    return await _do(request, "follow_ups")


async def _do(request: Call, chore: Chore) -> ASGIApp:
    body, ids, now = await form(request, Conversation), await request.ids(), datetime.now(UTC)
    said = [
        Message(id="", role=role_of(each), parts=parts_of(each, role_of(each)), created_at=now)
        for each in body.messages
    ]
    question = Draft("user", (Text(text=chores.question(chore, said)),))
    chat = CreateChat(ids.make("chat"), LOCAL_DOOR)
    ask = Ask(chat, [question], body.model, chores.options(chore), extras={BLOCKING: True})
    return await answer(request, ask, ids, partial(ChatVoice, CompletionRequest(model=body.model)), stream=False)


router = Router("/v1/tasks", route_handlers=[generate_title, generate_tags, generate_follow_ups])
