"""What the tools service can run. It is stored, so that a request is taken even while that service restarts."""

from contextlib import suppress

from minutebook_events.base import Value
from minutebook_events.toolset import Toolset
from minutebook_log.stream import Conflict, Stream

_SUBJECT = "tools"


class Offer(Value):
    """`actions` are the types of action that have a handler."""

    toolsets: tuple[Toolset, ...] = ()
    actions: tuple[str, ...] = ()


class Catalog:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._last: tuple[bytes, Offer] | None = None

    async def publish(self, offer: Offer) -> None:
        data = offer.model_dump_json(exclude_defaults=True).encode()
        while (stored := await self._stream.last(_SUBJECT)) is None or stored.data != data:
            with suppress(Conflict):
                await self._stream.append(_SUBJECT, data, after=stored.sequence if stored else 0)
                return

    async def read(self) -> Offer | None:
        """None until a tools service has first started."""
        if (stored := await self._stream.last(_SUBJECT)) is None:
            return None
        if self._last is None or self._last[0] != stored.data:
            self._last = stored.data, Offer.model_validate_json(stored.data)
        return self._last[1]
