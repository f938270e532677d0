"""Repairs to nats-py, for which it has no settings.

uvloop raises RuntimeError on a write to a socket that has just been reset. nats-py 2.17 takes that for a closed loop:
its flusher ends without reconnecting, and until its reader notices, any publish raises the same error.

Before it reconnects, it waits for the old socket to send all that it holds. If the server has vanished, that takes a
quarter of an hour.

It reads 32 KiB at a time, so a message of vectors or of a file is copied over and over as it arrives.
"""

import asyncio

import nats.aio.client
from nats.aio.transport import TcpTransport

_CLOSE_WAIT = 1.0
_LARGEST_READ = 256 * 1024


class _Transport(TcpTransport):
    def writelines(self, payload: list[bytes]) -> None:
        try:
            super().writelines(payload)  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            raise ConnectionResetError("the connection was lost") from error

    async def wait_closed(self) -> None:
        if (writer := self._io_writer) is not None:
            aborting = asyncio.get_running_loop().call_later(_CLOSE_WAIT, writer.transport.abort)
            try:
                await writer.wait_closed()
            finally:
                aborting.cancel()


def install() -> None:
    vars(nats.aio.client).update(TcpTransport=_Transport, DEFAULT_BUFFER_SIZE=_LARGEST_READ)
