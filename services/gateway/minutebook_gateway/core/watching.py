"""Follows a turn's replies to their end, for a caller that waits on the line."""

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import TypeAlias

from minutebook_events.chat.events import CompletionEnded, CompletionRequested, ReplyEnded
from minutebook_events.envelope import Actor
from minutebook_events.parts import Reasoning, Text, ToolCall
from minutebook_events.progress import (
    CompletionAccepted,
    CompletionClaimed,
    CompletionClosed,
    Delta,
    PromptRead,
    ReasoningDelta,
    TextDelta,
    TokensGenerated,
    ToolCallDelta,
)
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.core.turns import Turn, no_worker
from minutebook_log.cursor import Item, opened_by
from minutebook_log.endings import jobs_of

Output: TypeAlias = CompletionAccepted | PromptRead | TokensGenerated | Delta | CompletionEnded
Batch: TypeAlias = list[tuple[int, Output]]
"""Each output comes with the index of its reply within the turn."""

_GATEWAY = Actor(kind="service", id="gateway")
_QUEUED_WAIT = 1.5
_CLAIMED_WAIT = 15.0


class Watch:
    def __init__(self, gateway: Gateway, turn: Turn) -> None:
        self._gateway, self._log, self._turn = gateway, gateway.log, turn
        self._replies = {reply_id: index for index, reply_id in enumerate(turn.reply_ids)}
        self._completions = {step_id: index for index, step_id in enumerate(turn.cursor.steps)}
        self._begun: set[str] = set()
        self._started_at = self._served_at = time.monotonic()
        self._claimed = False

    async def batches(self) -> AsyncGenerator[Batch]:
        """Ends once every reply's end is in the record. An empty batch marks a quiet second."""
        async with aclosing(self._log.feed(self._turn.chat_id, self._turn.cursor).batches()) as feed:
            async for items in feed:
                yield self._batch(items) if items else await self._quiet()
                if not self._replies:
                    return

    def _batch(self, items: list[Item]) -> Batch:
        self._served_at = time.monotonic()
        batch = [output for item in items for output in self._outputs(item)]
        if not self._begun and any(isinstance(item.event, CompletionClosed) for item in items):
            # Accepted, and refused in the same breath: the refusal can still be a status.
            return [(index, output) for index, output in batch if not isinstance(output, CompletionAccepted)]
        return batch

    def _outputs(self, item: Item) -> Iterator[tuple[int, Output]]:
        event = item.event
        if item.step_id in self._completions:
            if isinstance(event, CompletionClaimed):
                self._claimed = True
            elif isinstance(event, PromptRead):
                self._begun.add(item.step_id)
            # Deltas without their beginning have aged out, and the outcome will stand in for them.
            if isinstance(event, Output) and (item.step_id in self._begun or isinstance(event, CompletionAccepted)):
                yield self._completions[item.step_id], event
        elif isinstance(event, CompletionRequested) and event.reply_id in self._replies and opened_by(event):
            self._completions[event.completion_id] = self._replies[event.reply_id]
        elif isinstance(event, CompletionEnded) and event.completion_id in self._completions:
            self._gateway.turns.affinity.remember(self._turn.owner, event.parts, event.claims)
            stand_ins = () if event.completion_id in self._begun else _as_deltas(event)
            yield from ((self._completions[event.completion_id], output) for output in (*stand_ins, event))
        elif isinstance(event, ReplyEnded):
            self._replies.pop(event.reply_id, None)

    async def _quiet(self) -> Batch:
        """A stream waits for the model's verdict on the prompt, but not through a long queue or a long prefill."""
        model, now = self._turn.model, time.monotonic()
        if self._log.roster.workers(model, ready=False):
            self._served_at = now
            # An idle worker that takes nothing has probably died, and that should end in a 503.
            is_queued = all(worker.running >= worker.slots for worker in self._log.roster.workers(model))
            wait = _QUEUED_WAIT if is_queued and not self._claimed else _CLAIMED_WAIT
            return [(0, CompletionAccepted())] if not self._begun and now - self._started_at > wait else []
        settings = self._gateway.settings
        patience = settings.worker.orphan_timeout if self._begun else settings.gateway.worker_wait
        if min(now - self._served_at, self._log.bus.steady_for) > patience:
            chat = await self._gateway.reading.from_the_log(self._turn.chat_id, _GATEWAY)
            for job in (job for reply_id in self._replies for job in jobs_of(chat, reply_id) if job.model == model):
                await self._log.endings.end(job, no_worker(model).problem, _GATEWAY)
        return []


def _as_deltas(ended: CompletionEnded) -> Iterator[Delta]:
    calls = 0
    for part in ended.parts:
        if isinstance(part, ToolCall):
            yield ToolCallDelta(index=calls, id=part.id, name=part.name, arguments=part.arguments)
            calls += 1
        elif isinstance(part, Text | Reasoning):
            yield TextDelta(text=part.text) if isinstance(part, Text) else ReasoningDelta(text=part.text)
