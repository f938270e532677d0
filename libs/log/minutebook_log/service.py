"""What every long-running service needs: signals, background loops and races."""

import asyncio
import gc
import logging
import resource
import signal
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn, TypeVar

from minutebook_events.errors import Refusal

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_OPEN_FILES = 65_536
_LARGE = 256 * 1024


class Shutdown:
    """The first signal asks a service to wind down. The second, or one during start-up, cancels it."""

    def __init__(self) -> None:
        self._asked = asyncio.Event()
        self._forced = asyncio.Event()
        self._serving = False

    @classmethod
    async def run(cls, service: Callable[["Shutdown"], Coroutine[Any, Any, None]]) -> None:
        shutdown = cls()
        allow_many_connections()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, shutdown._on_signal)
        await race(service(shutdown), shutdown._forced.wait())

    async def asked(self) -> None:
        self._serving = True
        _spare_the_collector()
        await self._asked.wait()

    def _on_signal(self) -> None:
        (self._asked if self._serving and not self._asked.is_set() else self._forced).set()


def allow_many_connections() -> None:
    """Most systems start a process with room for 1,024 open files, and let it ask for more."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(most, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))


def _spare_the_collector() -> None:
    """What start-up made is there to stay, and most of what a request makes is gone before a collection is worth it."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 10, 10)


async def race(*runners: Coroutine[Any, Any, Any]) -> int:
    """Runs until one ends, stops the rest, and gives the winner's index or raises its error."""
    tasks = [asyncio.create_task(runner) for runner in runners]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await stop(*tasks)
    winner = next(task for task in tasks if task in done)
    winner.result()
    return tasks.index(winner)


async def unless(interruption: Callable[[], Awaitable[object]], work: Awaitable[object]) -> bool:
    """Whether the work ended first. It runs in this task, which costs less than a race."""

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
            logger.warning("Work failed as it was interrupted: %s", without_content(error))
        return False
    return True


async def stop(*tasks: asyncio.Task[Any]) -> None:
    if all(task.done() and (task.cancelled() or not task.exception()) for task in tasks):
        return
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def in_background(*loops: Coroutine[Any, Any, Any]) -> AsyncIterator[None]:
    """A loop that crashes takes the block down with it: a service is restarted, never left half alive."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(loop) for loop in loops]
            yield
            for task in tasks:
                task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def aside_if_large(size: int, work: Callable[..., _T], *arguments: Any) -> _T:
    """Work on this many bytes goes to a thread if it could hold up other streams, and heartbeats with them."""
    return await asyncio.to_thread(work, *arguments) if size > _LARGE else work(*arguments)


async def wait_for(event: asyncio.Event, seconds: float) -> bool:
    """Whether the event came in time. It is cleared for the next wait."""
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
    came = event.is_set()
    event.clear()
    return came


async def repeat(step: Callable[[], Awaitable[object]], every: float, wake: asyncio.Event | None = None) -> NoReturn:
    """Outlasts a store that is down or full, and says so once."""
    wake, last_complaint = wake or asyncio.Event(), None
    while True:
        try:
            await step()
            last_complaint = None
        except Refusal as refusal:
            if last_complaint != (last_complaint := str(refusal)):
                logger.warning("%s", refusal)
        await wait_for(wake, every)


def without_content(error: BaseException) -> str:
    """An error's type and stack. Its message may quote a prompt, so it never goes to a process log."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
