"""A small value that is kept in NATS, of which only the newest counts."""

from contextlib import suppress
from typing import ClassVar, Self

from pydantic import ValidationError

from minutebook_events.base import Value
from minutebook_log.nats.bus import Bus
from minutebook_log.nats.layout import stored_subject
from minutebook_log.nats.raw_reader import RawReader


class StoredState(Value):
    subject: ClassVar[str]

    @classmethod
    async def read(cls, bus: Bus) -> Self:
        raw = await RawReader.of(bus, "config").last(cls.subject)
        with suppress(ValidationError):
            return cls.model_validate_json(raw.data if raw else b"")
        return cls()

    async def store(self, bus: Bus) -> None:
        if await self.read(bus) != self:
            data = self.model_dump_json().encode()
            await bus.with_retries(lambda: bus.js.publish(stored_subject("config", self.subject), data))
