"""Pulls from a consumer. nats-py's `fetch` lingers to fill its batch; this gives what is there, at once."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import nats.errors
from nats.aio.msg import Msg

from minutebook_log.bus import Bus

_MAX_BYTES = 300 * 1024  # Room for the largest message that is stored inline.
_LONG_POLL = 1.0
_GRACE = 2.0


class PullFailed(TimeoutError):
    """The consumer is gone, or its server is. Messages may have been lost on the way."""


class Puller:
    def __init__(self, bus: Bus, stream: str, consumer: str) -> None:
        self._bus = bus
        self._subject = f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}"
        self._inbox = bus.client.new_inbox()
        self._arrived: asyncio.Queue[Msg] = asyncio.Queue()
        self._pulls = 0
        self._has_more = True

    @classmethod
    @asynccontextmanager
    async def open(cls, bus: Bus, stream: str, consumer: str) -> AsyncIterator["Puller"]:
        puller = cls(bus, stream, consumer)
        subscription = await bus.client.subscribe(f"{puller._inbox}.*", cb=puller._arrived.put)
        try:
            yield puller
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()

    async def available(self, most: int) -> list[Msg]:
        return await self._pull(most, {"no_wait": True, "max_bytes": _MAX_BYTES}, _GRACE)

    async def next(self) -> list[Msg]:
        """One message, or none after a while."""
        return await self._pull(1, {"expires": int(_LONG_POLL * 1e9)}, _LONG_POLL + _GRACE)

    async def some(self, most: int) -> list[Msg]:
        """What is there, or else the next. Each message says how many are behind it, which saves asking."""
        messages = (await self.available(most) if self._has_more else []) or await self.next()
        self._has_more = bool(messages) and _pending_after(messages[-1]) > 0
        return messages

    async def _pull(self, most: int, terms: dict[str, int], timeout: float) -> list[Msg]:
        self._pulls += 1
        reply, messages = f"{self._inbox}.{self._pulls}", list[Msg]()
        request = json.dumps({"batch": most, **terms}).encode()
        await self._bus.call(lambda: self._bus.client.publish(self._subject, request, reply=reply))
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while len(messages) < most:
                    message = await self._arrived.get()
                    if message.reply:
                        messages.append(message)
                    elif message.subject == reply:
                        if (message.headers or {}).get("Status") in ("404", "408"):
                            return messages
                        break
        if not messages:
            raise PullFailed
        return messages


def sequence_of(message: Msg) -> int:
    return int(_metadata(message)[5])


def _pending_after(message: Msg) -> int:
    return int(_metadata(message)[8])


def _metadata(message: Msg) -> list[str]:
    """What `message.metadata` has, at a tenth of the cost. A newer form of the subject has two more tokens first."""
    tokens = message.reply.split(".")
    return tokens if len(tokens) == 9 else tokens[2:]
