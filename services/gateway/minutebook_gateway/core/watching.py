"""Follows a turn's replies to their end, for a caller that waits on the line."""

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import TypeAlias

from minutebook_events.chat.events import CompletionEnded
from minutebook_events.envelope import Actor
from minutebook_events.parts import Reasoning, Text, ToolCall
from minutebook_events.progress import (
    Delta,
    PromptRead,
    ReasoningDelta,
    TextDelta,
    TokensGenerated,
    ToolCallDelta,
)
from minutebook_gateway.core.turns import Turn, no_worker
from minutebook_log import Log
from minutebook_log.cursor import Item
from minutebook_log.endings import closing

Output: TypeAlias = PromptRead | TokensGenerated | Delta | CompletionEnded
Batch: TypeAlias = list[tuple[int, Output]]
"""Each output comes with the index of its reply within the turn."""

_GATEWAY = Actor(kind="service", id="gateway")


class Watch:
    def __init__(self, log: Log, turn: Turn, worker_wait: float) -> None:
        self._log, self._turn, self._worker_wait = log, turn, worker_wait
        self._running = {job.completion_id: index for index, job in enumerate(turn.jobs)}
        self._begun: set[int] = set()
        self._served_at = time.monotonic()

    async def batches(self) -> AsyncGenerator[Batch]:
        """Ends once every outcome is in the record. An empty batch marks a quiet second."""
        async with aclosing(self._log.feed(self._turn.chat_id, self._turn.cursor).batches()) as feed:
            async for items in feed:
                if not items:
                    await self._fail_if_unserved()
                yield [output for item in items for output in self._outputs(item)]
                if not self._running:
                    return

    def _outputs(self, item: Item) -> Iterator[tuple[int, Output]]:
        event = item.event
        if isinstance(event, CompletionEnded) and event.completion_id in self._running:
            index = self._running.pop(event.completion_id)
            if index not in self._begun:
                yield from ((index, delta) for delta in _as_deltas(event))
            yield index, event
        elif item.completion_id in self._running and isinstance(event, Output):
            index = self._running[item.completion_id]
            if isinstance(event, PromptRead):
                self._begun.add(index)
            # Without their beginning the deltas have aged out, and the outcome stands in for them.
            if index in self._begun:
                yield index, event

    async def _fail_if_unserved(self) -> None:
        model, now = self._turn.jobs[0].model, time.monotonic()
        if self._begun or self._log.roster.workers(model, ready=False):
            self._served_at = now
        elif min(now - self._served_at, self._log.bus.steady_for) > self._worker_wait:
            for job in self._turn.jobs:
                await self._log.endings.end(job, closing(no_worker(model).problem), _GATEWAY)


def _as_deltas(ended: CompletionEnded) -> Iterator[Delta]:
    calls = 0
    for part in ended.parts:
        if isinstance(part, ToolCall):
            yield ToolCallDelta(index=calls, id=part.id, name=part.name, arguments=part.arguments)
            calls += 1
        elif isinstance(part, Text | Reasoning):
            yield TextDelta(text=part.text) if isinstance(part, Text) else ReasoningDelta(text=part.text)
