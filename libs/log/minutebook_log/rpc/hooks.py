"""Asks the tools service to run its plug-ins' hooks on a part. The result is stored, so each part is sent once."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic

from minutebook_events.base import Value
from minutebook_events.errors import Refusal
from minutebook_events.parts import Citation, HiddenContext, Mention, Part
from minutebook_log.log import Log
from minutebook_log.nats.layout import ROOT

HOOK_TIMEOUT = 10.0
LARGEST_HOOK_REQUEST = 128 * 1024
HOOK_OF: dict[type[Part], str] = {
    Mention: "resolve_tag",
    HiddenContext: "convert_hidden_context",
    Citation: "map_citation",
}

_RETRY_PAUSE = 0.2


class HookRequest(Value):
    chat_id: str
    owner: str
    person: str | None = None
    part: Part


class HookResponse(Value):
    """A hook's result. If `part` is None, the part is dropped."""

    part: Part | None = None


def hook_subject(name: str) -> str:
    return f"{ROOT}.hook.{name}"


@dataclass(frozen=True)
class HookClient:
    """Runs hooks for one chat. `max_wait` is how many seconds to wait for a tools service that is down."""

    log: Log
    chat_id: str
    owner: str
    person: str | None
    max_wait: float

    async def apply(self, parts: Sequence[Part]) -> list[Part]:
        """Runs the hooks, once for identical parts. A hook is never skipped: with no answer, this raises Refusal."""
        catalog = await self.log.catalog.read() if any(type(part) in HOOK_OF for part in parts) else None
        keys = [
            part.model_dump_json() if catalog and HOOK_OF.get(type(part)) in catalog.hooks else None for part in parts
        ]
        asked = {key: part for key, part in zip(keys, parts, strict=True) if key}
        answers = dict(zip(asked, await asyncio.gather(*map(self._ask, asked.values())), strict=True))
        return list(filter(None, (answers[key] if key else part for key, part in zip(keys, parts, strict=True))))

    async def _ask(self, part: Part) -> Part | None:
        question = HookRequest(chat_id=self.chat_id, owner=self.owner, person=self.person, part=part)
        name, data, deadline = HOOK_OF[type(part)], question.model_dump_json().encode(), monotonic() + self.max_wait
        if len(data) > LARGEST_HOOK_REQUEST:
            raise Refusal("request_too_large", f"The hook {name} takes {LARGEST_HOOK_REQUEST // 1024} KiB at most.")
        while (answer := await self.log.bus.request(hook_subject(name), data, HOOK_TIMEOUT + 1)) is None:
            if monotonic() >= deadline:
                raise Refusal("no_worker", f"No tools service is ready to run the hook {name}.", retry_after=5)
            await asyncio.sleep(_RETRY_PAUSE)
        return HookResponse.model_validate_json(answer).part
