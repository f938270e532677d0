"""Background loops, races and other helpers for asyncio tasks."""

import asyncio
import logging
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn, TypeVar

from minutebook_events.errors import Refusal

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_LARGE = 256 * 1024


async def race(*runners: Coroutine[Any, Any, Any]) -> int:
    """Runs until one ends, stops the rest, and gives the winner's index or raises its error."""
    tasks = [asyncio.create_task(runner) for runner in runners]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_tasks(*tasks)
    winner = next(task for task in tasks if task in done)
    winner.result()
    return tasks.index(winner)


async def run_unless_interrupted(interruption: Callable[[], Awaitable[object]], work: Awaitable[object]) -> bool:
    """Returns whether the work ended before the interruption. It runs in this task, which costs less than `race`."""

    async def watch() -> None:
        await interruption()
        scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            watching = asyncio.create_task(watch())
            try:
                await work
            finally:
                watching.cancel()
    except Exception as error:
        if not scope.expired():
            raise
        if not isinstance(error, TimeoutError):
            logger.warning("Work failed as it was interrupted: %s", describe_without_message(error))
        return False
    return True


async def cancel_tasks(*tasks: asyncio.Task[Any]) -> None:
    if all(task.done() and (task.cancelled() or not task.exception()) for task in tasks):
        return
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def in_background(*loops: Coroutine[Any, Any, Any]) -> AsyncIterator[None]:
    """Runs loops during the block. If one crashes, so does the block: a service is restarted, never left half alive."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(loop) for loop in loops]
            yield
            for task in tasks:
                task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def in_thread_if_large(size: int, work: Callable[..., _T], *arguments: Any) -> _T:
    """Runs `work` in a thread if `size`, in bytes, is large enough to delay other streams and heartbeats."""
    return await asyncio.to_thread(work, *arguments) if size > _LARGE else work(*arguments)


async def wait_for_event(event: asyncio.Event, seconds: float) -> bool:
    """Whether the event came in time. It is cleared for the next wait."""
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
    came = event.is_set()
    event.clear()
    return came


async def repeat(step: Callable[[], Awaitable[object]], every: float, wake: asyncio.Event | None = None) -> NoReturn:
    """Runs `step` every `every` seconds, or when woken.

    A Refusal, as from a store that is down or full, is logged once and does not end the loop.
    """
    wake, last_warning = wake or asyncio.Event(), None
    while True:
        try:
            await step()
            last_warning = None
        except Refusal as refusal:
            if last_warning != (last_warning := str(refusal)):
                logger.warning("%s", refusal)
        await wait_for_event(wake, every)


def describe_without_message(error: BaseException) -> str:
    """An error's type and stack. Its message may quote a prompt, so it never goes to a process log."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
