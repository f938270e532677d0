"""An engine's process that is replaced when it hangs. What it hung on fails, and every other request goes on."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from minutebook_engine.client import EngineProcess
from minutebook_engine.messages import Encoded, EncodeRequest, EngineError, EngineOptions, EngineRequest, Token

logger = logging.getLogger(__name__)


class RestartingProcess:
    def __init__(self, options: EngineOptions, first: EngineProcess, on_step: Callable[[int], None] | None) -> None:
        self.loaded = first.loaded
        self._options = replace(options, context_length=self.loaded.context_length, slots=self.loaded.slots)
        self._process, first.on_step = first, on_step
        self._starting = asyncio.Lock()

    async def generate(self, request: EngineRequest) -> AsyncGenerator[list[Token]]:
        generated = list(request.generated)
        while True:
            process = await self._working()
            try:
                async with aclosing(process.generate(replace(request, generated=list(generated)))) as batches:
                    async for tokens in batches:
                        generated += (token.id for token in tokens)
                        yield tokens
                return
            except EngineError:
                if not process.has_hung:
                    raise

    async def encode(self, request: EncodeRequest) -> Encoded:
        while True:
            process = await self._working()
            try:
                return await process.encode(request)
            except EngineError:
                if not process.has_hung:
                    raise

    def forget(self, owners: frozenset[str]) -> None:
        self._process.forget(owners)

    async def wait_until_dead(self) -> str:
        """Returns the cause of a death that was no hang, or of a failure to start again."""
        try:
            while True:
                process = await self._working()
                cause = await process.wait_until_dead()
                if not process.has_hung:
                    return cause
        except EngineError as error:
            return str(error)

    async def stop(self) -> None:
        async with self._starting:
            await self._process.stop()

    async def _working(self) -> EngineProcess:
        async with self._starting:
            if (old := self._process).has_hung:
                logger.warning("%s The engine is started again.", await old.wait_until_dead())
                self._process = await EngineProcess.start(self._options)
                self._process.on_step = old.on_step
            return self._process
