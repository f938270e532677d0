"""The stores with no services round them, and ways to damage them."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime

from minutebook_audit.integrity.refill import Refill
from minutebook_audit.integrity.stores import Stores
from minutebook_audit.integrity.verify import verify
from minutebook_audit.progress import quietly
from minutebook_events.envelope import Envelope, hash_of
from minutebook_log import Log
from minutebook_log.mapper import decode_entry, encode_entry
from minutebook_log.service import in_background
from minutebook_log.stream import Stored
from minutebook_log.survey import Survey
from minutebook_migrations import upgrade
from minutebook_projector.patrol import Patrol
from minutebook_projector.projector import Projector
from minutebook_settings import Settings
from minutebook_views.database import Database
from minutebook_views.queries import Views
from tests.support.stories import OWNER
from tests.support.waiting import look_until


@asynccontextmanager
async def stores_on(servers, folder):
    settings = Settings(data=folder, nats=servers.nats, postgres={"url": servers.postgres_url})
    async with Log.open(servers.nats) as log, Database.open(servers.postgres_url) as database:
        await log.prepare()
        yield Stores(log, database, settings)


async def project(stores):
    end = await stores.record.end()
    await upgrade(stores.database)
    async with in_background(Projector(stores, Patrol(stores)).follow()):
        await look_until(Views(stores.database).position, lambda position: position >= end)


async def found(stores, **options):
    report = await verify(stores, quietly, **{"views": False} | options)
    assert report.intact == (not report.findings)
    return [(each.store, each.kind, each.subject, each.number) for each in report.findings]


async def sql(stores, statement, *values):
    async with stores.database.bare() as connection:
        return await connection.fetch(statement, *values)


async def read(stores, name="record"):
    survey = Survey.of(stores.bus, name)
    return [await stores.whole(raw) async for batch in survey.batches(until=await survey.end()) for raw in batch]


async def overwrite(stores, messages, name="record", *, renumber=False):
    """As someone with NATS's password could."""
    refill, lasts = Refill(stores.bus, stores.settings.nats, name), {}
    await refill.empty()
    for place, stored in enumerate(messages, 1):
        if renumber:
            stored = stored._replace(sequence=place, after=lasts.get(stored.subject, 0))
            lasts[stored.subject] = place
        await refill.add(stored)
    await refill.finish()


async def entry_after(stores, last, events):
    """A well-made entry, as someone who also has the chat's key could write."""
    number = decode_entry(last.subject, last.data, None).envelope.number + 1
    envelope = Envelope(
        subject=last.subject, number=number, previous=hash_of(last.data), time=datetime.now(UTC), actor=OWNER
    )
    return Stored(
        last.subject, 0, last.sequence, encode_entry(envelope, events, await stores.log.keys.get(last.subject))
    )


async def append(stores, stored):
    await stores.log.record.stream.append(stored.subject, stored.data, after=stored.after)


def flipped(stored):
    return stored._replace(data=stored.data[:-1] + bytes([stored.data[-1] ^ 1]))
