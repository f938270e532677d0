"""Everything on NATS, wired together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import TypeAdapter, ValidationError

from minutebook_events import account, folders
from minutebook_events.audit import looks
from minutebook_events.errors import Refusal
from minutebook_log import layout
from minutebook_log.bodies import Bodies
from minutebook_log.bus import Bus
from minutebook_log.catalog import Catalog
from minutebook_log.chats import Chats
from minutebook_log.cursor import Cursor
from minutebook_log.deltas import Deltas
from minutebook_log.endings import Endings
from minutebook_log.erasures import Erasures
from minutebook_log.feed import Feed
from minutebook_log.feeds import Feeds
from minutebook_log.files import Files
from minutebook_log.jobs import Jobs
from minutebook_log.keys import Keys
from minutebook_log.record import Record, Subjects
from minutebook_log.roster import Roster
from minutebook_log.stream import Stream
from minutebook_settings import ConfigError, Models, NatsSettings

_MODELS = TypeAdapter[Models](Models)


class Log:
    def __init__(self, bus: Bus, settings: NatsSettings) -> None:
        self.bus, self._settings = bus, settings
        self.keys = Keys(Stream(bus, "keys"))
        self.record = Record(Stream(bus, "record"), self.keys)
        self.chats = Chats(self.record)
        self.folders = Subjects(self.record, "folders", folders.decide, folders.evolve)
        self.accounts = Subjects(self.record, "account", account.decide, account.evolve)
        self.deltas = Deltas(Stream(bus, "deltas"), self.keys)
        self.feeds = Feeds(self.record, self.deltas)
        self.files = Files(Bodies(bus), self.keys)
        self.jobs = Jobs(Stream(bus, "jobs"))
        self.endings = Endings(bus, self.chats, self.deltas, self.jobs)
        self.looks = Subjects(self.record, "audit", looks.decide, looks.evolve)
        self.erasures = Erasures(self.record)
        self.roster = Roster(bus)
        self.catalog = Catalog(Stream(bus, "config"))

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: NatsSettings, *, patience: float = 15) -> AsyncIterator["Log"]:
        """`patience` is how many seconds a call waits for NATS to come back before it is refused."""
        async with Bus.open(settings, patience) as bus:
            log = cls(bus, settings)
            try:
                yield log
            finally:
                await log.erasures.close()
                await log.record.continuity.close()

    async def prepare(self, *, update: bool = False) -> None:
        try:
            await layout.prepare(self.bus, self._settings, update=update)
        except Refusal as refusal:
            raise ConfigError(f"{refusal} Is JetStream on, with enough servers for nats.replicas?") from None
        await self.roster.listen()
        await self.erasures.listen()
        self.record.continuity.watch()

    def feed(self, chat_id: str, start: Cursor, *, with_deltas: bool = True) -> Feed:
        return self.feeds.of(chat_id, start, with_deltas=with_deltas)

    async def publish_models(self, models: Models) -> None:
        """Lets a worker join with nothing but an address and a credential."""
        subject, data = layout.stored_subject("config", "models"), _MODELS.dump_json(models, exclude_defaults=True)
        stored = await Stream(self.bus, "config").last("models")
        if stored is None or stored.data != data:  # So that a gateway can start, and serve reads, on a full store.
            await self.bus.call(lambda: self.bus.js.publish(subject, data))

    async def published_models(self) -> Models:
        stored = await Stream(self.bus, "config").last("models")
        try:
            return _MODELS.validate_json(stored.data) if stored else {}
        except ValidationError:
            raise ConfigError("The gateway's models have settings that this version lacks. Upgrade it.") from None
