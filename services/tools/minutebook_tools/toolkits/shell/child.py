"""The sandbox's process. uvloop would hand it the service's open files, and sockets that /dev/stderr cannot reopen."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE, Popen
from typing import IO

import psutil

_KILLED = 137


class SandboxProcess:
    def __init__(self, line: Sequence[str], script: str) -> None:
        with os.fdopen(os.memfd_create("script"), "w+b") as given:
            given.write(script.encode(errors="replace"))
            given.seek(0)
            self._process = Popen(line, stdin=given, stdout=PIPE, stderr=PIPE, env={})

    @asynccontextmanager
    async def running(self) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamReader]]:
        """Gives its output and its errors. Nothing that it started outlives the block."""
        assert self._process.stdout and self._process.stderr
        try:
            async with _reader(self._process.stdout) as out, _reader(self._process.stderr) as err:
                yield out, err
        finally:
            self.kill()
            await self.exit_code()

    async def exit_code(self) -> int:
        code = await asyncio.to_thread(self._process.wait)
        return _KILLED if code < 0 else code

    def kill(self) -> None:
        """Kills the whole process tree, since a sandbox that is still starting does not yet die with its parent."""
        for each in self.family():
            with suppress(psutil.Error):
                each.kill()

    def family(self) -> list[psutil.Process]:
        try:
            parent = psutil.Process(self._process.pid)
            return [parent, *parent.children(recursive=True)] if self._process.returncode is None else []
        except psutil.Error:
            return []


@asynccontextmanager
async def _reader(pipe: IO[bytes]) -> AsyncIterator[asyncio.StreamReader]:
    os.fchmod(pipe.fileno(), 0o622)  # The command may run as another user.
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    try:
        yield reader
    finally:
        transport.close()
