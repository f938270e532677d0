"""What the tools service can run. The list is stored, so that requests are accepted while that service restarts."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from minutebook_events.base import Value
from minutebook_events.errors import Refusal
from minutebook_events.toolset import Toolset
from minutebook_log.nats.layout import ROOT
from minutebook_log.nats.messages import AppendConflict
from minutebook_log.nats.stream import Stream

_SUBJECT = "tools"
_REFRESH = f"{ROOT}.catalog.refresh"
_REFRESH_TIMEOUT = 15.0


class CatalogContents(Value):
    """`actions` are the types of action that have a handler, and `hooks` the hooks that plug-ins have."""

    toolsets: tuple[Toolset, ...] = ()
    actions: tuple[str, ...] = ()
    hooks: tuple[str, ...] = ()


class ToolCatalog:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._last: tuple[bytes, CatalogContents] | None = None

    async def publish(self, offer: CatalogContents) -> None:
        data = offer.model_dump_json(exclude_defaults=True).encode()
        while (stored := await self._stream.last(_SUBJECT)) is None or stored.data != data:
            with suppress(AppendConflict):
                await self._stream.append(_SUBJECT, data, after=stored.sequence if stored else 0)
                return

    async def read(self) -> CatalogContents | None:
        """Returns the catalog, or None if no tools service has ever started."""
        if (stored := await self._stream.last(_SUBJECT)) is None:
            return None
        if self._last is None or self._last[0] != stored.data:
            self._last = stored.data, CatalogContents.model_validate_json(stored.data)
        return self._last[1]

    async def refresh(self) -> None:
        """Asks a tools service, if one is running, to publish its current catalog."""
        await self._stream.bus.request(_REFRESH, b"", _REFRESH_TIMEOUT)

    @asynccontextmanager
    async def refreshing(self, publish: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
        async def on_request(_: bytes) -> bytes:
            with suppress(Refusal):
                await publish()
            return b""

        async with self._stream.bus.serve(_REFRESH, on_request, queue="tools"):
            yield
