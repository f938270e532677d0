"""Plays back a completion's output, piece by piece, at the pace at which it was stored."""

import asyncio
import re
from collections.abc import AsyncGenerator
from datetime import datetime

from minutebook_audit.replay.timeline import ChatTimeline
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.completion_run import deltas_of
from minutebook_events.progress import CompletionClaimed, Delta, OpaqueBlockAdded, ToolCallDelta

_LONGEST_PAUSE = 10.0

TimedEvent = tuple[datetime, Delta | CompletionClaimed]


async def play_at_pace(timeline: ChatTimeline, ended: CompletionEnded, speed: float) -> AsyncGenerator[TimedEvent]:
    """Yields the output in time. Each piece is scheduled from the start, so the time spent reading does not add up."""
    clock = asyncio.get_running_loop().time
    due, last = clock(), None
    async for at, event in timed_events(timeline, ended):
        due += min(max((at - (last or at)).total_seconds(), 0) / speed, _LONGEST_PAUSE)
        last = at
        await asyncio.sleep(due - clock())
        yield at, event


async def timed_events(timeline: ChatTimeline, ended: CompletionEnded) -> AsyncGenerator[TimedEvent]:
    run_log = await timeline.log.deltas.of(timeline.chat_id, ended.completion_id)
    if not (ended.parts and await run_log.is_begun()):  # With no parts left, there is nothing that may be played.
        for timed in _evenly_spaced(ended):
            yield timed
        return
    async for at, event in run_log.timed_events():
        if isinstance(event, Delta | CompletionClaimed):
            yield at or ended.timings.closed_at, event


def _evenly_spaced(ended: CompletionEnded) -> list[TimedEvent]:
    """Spreads the output word by word over the time that it took, for when the deltas have expired."""
    words = [word for delta in deltas_of(ended.parts) for word in _words(delta)]
    end = ended.timings.closed_at
    start = ended.timings.first_output_at or end
    claims: list[TimedEvent] = [(claim.at, CompletionClaimed(**dict(claim))) for claim in ended.claims]
    spread: list[TimedEvent] = [(start + (end - start) * index / len(words), word) for index, word in enumerate(words)]
    return sorted(claims + spread, key=lambda timed: timed[0])


def _words(delta: Delta) -> list[Delta]:
    if isinstance(delta, ToolCallDelta | OpaqueBlockAdded):
        return [delta]
    *words, last = re.findall(r"\s*\S+|\s+", delta.text) or [""]
    return [*(type(delta)(text=word) for word in words), delta.model_copy(update={"text": last})]
