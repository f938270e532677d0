"""Messages too large for NATS go to the object store, under their subject and hash."""

import asyncio
import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from hashlib import sha256
from io import BytesIO
from typing import Any

from nats.js.errors import NotFoundError

from minutebook_log.nats.bus import Bus
from minutebook_log.nats.layout import BODIES

_LARGEST_INLINE = 256 * 1024
_TRANSFER_TIMEOUT = 60
_STREAM, _NAMES, _CHUNKS = f"OBJ_{BODIES}", f"$O.{BODIES}.M.", f"$O.{BODIES}.C."
_PAGE = 1000


def subject_of(name: str) -> str:
    return name.partition("/")[0]


class ObjectStore:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def too_large(self, data: bytes) -> bool:
        return len(data) > min(_LARGEST_INLINE, self._bus.client.max_payload // 2)

    async def put(self, subject: str, data: bytes) -> str:
        name = f"{subject}/{sha256(data).hexdigest()}"

        async def upload() -> None:
            await (await self._bus.js.object_store(BODIES)).put(name, data)

        await self._bus.with_retries(upload)
        return name

    async def get(self, name: str) -> bytes:
        async def download() -> bytes:
            async with asyncio.timeout(_TRANSFER_TIMEOUT):
                await (await self._bus.js.object_store(BODIES)).get(name, writeinto=(buffer := BytesIO()))
            return buffer.getvalue()

        return await self._bus.with_retries(download)

    async def names(self) -> AsyncIterator[list[str]]:
        """Yields object names in pages. Deleting meanwhile may skip some, if there are more than NATS lists at once."""
        offset, total = 0, 1
        while offset < total:
            answer = await self._bus.with_retries(partial(self._list, offset))
            subjects = list(answer.get("state", {}).get("subjects") or ())
            for start in range(0, len(subjects), _PAGE):
                encoded = (subject.removeprefix(_NAMES) for subject in subjects[start : start + _PAGE])
                yield [urlsafe_b64decode(name).decode() for name in encoded]
            offset, total = offset + len(subjects), answer.get("total", 0) if subjects else 0

    async def delete_unless_an_entry(self, name: str, *, stored_before: datetime | None = None) -> None:
        """Deletes an object unless it is an entry, which its hash chain needs.

        An entry begins with JSON, and any other object with a format byte.
        """
        js, call, meta = self._bus.js, self._bus.with_retries, _NAMES + urlsafe_b64encode(name.encode()).decode()
        with suppress(NotFoundError):
            info = json.loads((await call(lambda: js.get_last_msg(_STREAM, meta))).data or b"")
            if stored_before and datetime.fromisoformat(info["mtime"]) >= stored_before:
                return
            chunks = _CHUNKS + info["nuid"]
            with suppress(NotFoundError):
                if ((await call(lambda: js.get_msg(_STREAM, 1, chunks, next=True))).data or b"").startswith(b"{"):
                    return
            await call(lambda: js.purge_stream(_STREAM, subject=chunks))
            await call(lambda: js.purge_stream(_STREAM, subject=meta))

    async def _list(self, offset: int) -> Any:
        request = json.dumps({"subjects_filter": f"{_NAMES}>", "offset": offset}).encode()
        return json.loads((await self._bus.client.request(f"$JS.API.STREAM.INFO.{_STREAM}", request, 10)).data)
