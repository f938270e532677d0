"""One call, as the plug-ins' process knows it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from typing import Any

from minutebook_tools.base import ToolError
from minutebook_tools.output_limits import Emitted, OutputBudget, storable
from minutebook_tools.plugin_protocol import (
    CallEmitted,
    FileToStore,
    FromHost,
    Invoke,
    ModelQuestion,
    ServiceRequest,
    ServiceResponse,
)


class PluginCall:
    """One running call. A plug-in may use it from any thread or loop."""

    def __init__(self, invoke: Invoke, send: Callable[[FromHost], None]) -> None:
        self.id, self.name, self.arguments, self.call_scope = (
            invoke.id,
            invoke.name,
            invoke.arguments,
            invoke.call_scope,
        )
        self.then_answer = False
        self.task: asyncio.Task[Any] | None = None
        self.threads: set[Future[Any]] = set()
        self._send, self._budget, self._numbers = send, OutputBudget(), count()
        self._listeners: dict[int, Callable[[ServiceResponse], object]] = {}

    @property
    def has_ended(self) -> bool:
        return self._budget.has_ended

    def emit(self, event: Emitted) -> None:
        self._send(CallEmitted(self.id, self._budget.admitted(event)))

    async def store(self, media_type: str, data: bytes) -> str:
        return await self._request(FileToStore(str(media_type), bytes(data)), None)

    async def ask(self, question: ModelQuestion, on_text: Callable[[str], None] | None) -> str:
        return await self._request(storable(question), on_text)

    def receive_response(self, given: ServiceResponse) -> None:
        with suppress(KeyError, RuntimeError):  # It has stopped waiting, or its loop has closed.
            self._listeners[given.number](given)

    def end(self) -> None:
        self._budget.has_ended = True
        for number in list(self._listeners):
            self.receive_response(ServiceResponse(self.id, number, "The call has ended.", is_last=True, is_error=True))

    async def _request(self, what: ModelQuestion | FileToStore, on_text: Callable[[str], None] | None) -> str:
        responses, number, pieces = asyncio.Queue[ServiceResponse](), next(self._numbers), []
        loop = asyncio.get_running_loop()
        self._listeners[number] = lambda given: loop.call_soon_threadsafe(responses.put_nowait, given)
        try:
            if self.has_ended:
                raise ToolError("The call has ended.")
            self._send(ServiceRequest(self.id, number, what))
            while not (given := await responses.get()).is_last:
                pieces.append(given.text)
                if on_text:
                    on_text(given.text)
        finally:
            del self._listeners[number]
        if given.is_error:
            raise ToolError(given.text)
        return "".join(pieces) + given.text
