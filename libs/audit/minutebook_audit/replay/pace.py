"""A completion's output again, piece by piece, at the pace at which it was stored."""

import asyncio
import re
from collections.abc import AsyncGenerator
from datetime import datetime

from minutebook_audit.replay.timeline import Past
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.progress import CompletionClaimed, Delta, ToolCallDelta
from minutebook_events.run import deltas_of

_LONGEST_PAUSE = 10.0

Beat = tuple[datetime, Delta | CompletionClaimed]


async def played(past: Past, ended: CompletionEnded, speed: float) -> AsyncGenerator[Beat]:
    """Each piece is due at its own distance from the start, so the time taken to read it does not add up."""
    clock = asyncio.get_running_loop().time
    due, last = clock(), None
    async for at, event in beats(past, ended):
        due += min(max((at - (last or at)).total_seconds(), 0) / speed, _LONGEST_PAUSE)
        last = at
        await asyncio.sleep(due - clock())
        yield at, event


async def beats(past: Past, ended: CompletionEnded) -> AsyncGenerator[Beat]:
    run_log = await past.log.deltas.of(past.chat_id, ended.completion_id)
    if not (ended.parts and await run_log.is_begun()):  # With no parts left, there is nothing that may be played.
        for beat in _evenly(ended):
            yield beat
        return
    async for batch in run_log.stream.read(run_log.subject):
        for stored in batch:
            at = await run_log.stream.time_of(stored.sequence) or ended.timings.closed_at
            for event in run_log.decode(stored):
                if isinstance(event, Delta | CompletionClaimed):
                    yield at, event


def _evenly(ended: CompletionEnded) -> list[Beat]:
    """Once the deltas have aged out: word by word, over the time that the output took."""
    words = [word for delta in deltas_of(ended.parts) for word in _words(delta)]
    end = ended.timings.closed_at
    start = ended.timings.first_output_at or end
    claims: list[Beat] = [(claim.at, CompletionClaimed(**dict(claim))) for claim in ended.claims]
    spread: list[Beat] = [(start + (end - start) * index / len(words), word) for index, word in enumerate(words)]
    return sorted(claims + spread, key=lambda beat: beat[0])


def _words(delta: Delta) -> list[Delta]:
    if isinstance(delta, ToolCallDelta):
        return [delta]
    return [delta.model_copy(update={"text": word}) for word in re.findall(r"\s*\S+|\s+", delta.text)]
