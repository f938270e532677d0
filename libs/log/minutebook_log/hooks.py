"""Asks the tools service what its plug-ins make of a part. The answer is what gets stored, so it is asked once."""

import asyncio
from collections.abc import Sequence

from minutebook_events.base import Value
from minutebook_events.parts import Citation, HiddenContext, Mention, Part
from minutebook_log.bus import Bus
from minutebook_log.layout import ROOT

HOOK_TIMEOUT = 10.0
HOOK_OF: dict[type[Part], str] = {
    Mention: "resolve_tag",
    HiddenContext: "convert_hidden_context",
    Citation: "map_citation",
}


class HookQuestion(Value):
    chat_id: str
    owner: str
    person: str | None = None
    part: Part


class HookAnswer(Value):
    """With no part, it is to be left out."""

    part: Part | None = None


def hook_subject(name: str) -> str:
    return f"{ROOT}.hook.{name}"


async def hooked(
    bus: Bus, chat_id: str, owner: str, parts: Sequence[Part], person: str | None = None
) -> tuple[Part, ...]:
    """Where no plug-in has the hook, nobody listens, and the part stays as it is. Twins are asked about once."""
    keys = [part.model_dump_json() if type(part) in HOOK_OF else None for part in parts]
    asked = {
        key: HookQuestion(chat_id=chat_id, owner=owner, person=person, part=part)
        for key, part in zip(keys, parts, strict=True)
        if key
    }
    answers = dict(zip(asked, await asyncio.gather(*(_ask(bus, each) for each in asked.values())), strict=True))
    return tuple(filter(None, (answers[key] if key else part for key, part in zip(keys, parts, strict=True))))


async def _ask(bus: Bus, question: HookQuestion) -> Part | None:
    data, subject = question.model_dump_json().encode(), hook_subject(HOOK_OF[type(question.part)])
    answer = await bus.ask(subject, data, HOOK_TIMEOUT + 1) if len(data) <= bus.client.max_payload else None
    return HookAnswer.model_validate_json(answer).part if answer else question.part
