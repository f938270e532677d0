"""Messages too large for NATS go to the object store, under their subject and hash."""

import asyncio
from hashlib import sha256
from io import BytesIO

from minutebook_log.bus import Bus
from minutebook_log.layout import BODIES

_LARGEST_INLINE = 256 * 1024
_TRANSFER_TIMEOUT = 60


class Bodies:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def too_large(self, data: bytes) -> bool:
        return len(data) > min(_LARGEST_INLINE, self._bus.client.max_payload // 2)

    async def put(self, subject: str, data: bytes) -> str:
        name = f"{subject}/{sha256(data).hexdigest()}"

        async def upload() -> None:
            await (await self._bus.js.object_store(BODIES)).put(name, data)

        await self._bus.call(upload)
        return name

    async def get(self, name: str) -> bytes:
        async def download() -> bytes:
            async with asyncio.timeout(_TRANSFER_TIMEOUT):
                await (await self._bus.js.object_store(BODIES)).get(name, writeinto=(buffer := BytesIO()))
            return buffer.getvalue()

        return await self._bus.call(download)
