"""Entries that only the log has. They are put by in Postgres before a repair empties the log, so a crash loses none."""

from collections.abc import AsyncGenerator

from minutebook_audit.integrity.chains import opened, readable
from minutebook_audit.integrity.ledger import Ledger
from minutebook_audit.integrity.stores import Stores
from minutebook_events.audit.erasure import tombstone_of
from minutebook_events.catalog import TooNew
from minutebook_events.envelope import Entry, hash_of
from minutebook_log.stream import Stored

_TABLE = "minutebook_repair.set_aside"
_CREATE = f"""
    create schema if not exists minutebook_repair;
    create table if not exists {_TABLE} (
        id bigserial primary key, sequence bigint not null, subject text not null, data bytea not null,
        hash text not null unique, pending boolean not null default true)
"""
_INSERT = f"""
    insert into {_TABLE} (sequence, subject, data, hash) select $1, $2, $3, $4
    where not exists (select from entries where subject = $2 and data = $3 and sequence <= $5)
    on conflict (hash) do update set pending = true
"""
_NEXT = f"select id, subject, sequence, data from {_TABLE} where pending and id > $1 order by id limit 1"


class Salvage:
    """`ledger` has followed the mirror to its end, which is at `mirrored`."""

    def __init__(self, stores: Stores, ledger: Ledger, mirrored: int) -> None:
        self._stores, self._ledger, self._mirrored = stores, ledger, mirrored
        self.kept = self.moved = self.set_aside = 0

    async def gather(self) -> None:
        record, mirror = self._stores.record, self._stores.mirror
        async with self._stores.database.bare() as connection:
            await connection.execute(_CREATE)
            async for raws in record.batches(until=await record.end()):
                pages = mirror.marks(raws[0].sequence - 1, min(raws[-1].sequence, self._mirrored))
                mirrored = {mark.hash async for page in pages for mark in page}
                for stored in [await self._stores.whole(raw) for raw in raws]:
                    if stored.data and (hash := hash_of(stored.data)) not in mirrored:
                        await connection.execute(
                            _INSERT, stored.sequence, stored.subject, stored.data, hash, self._mirrored
                        )

    async def sound(self) -> AsyncGenerator[Stored]:
        """Those that continue their chains, each at its old sequence if that is still free."""
        last, id = self._mirrored, 0
        newest = await self._stores.mirror.last(">")
        ended = (entry := newest and opened(newest, None)) and entry.envelope.time
        while True:
            async with self._stores.database.bare() as connection:
                if (row := await connection.fetchrow(_NEXT, id)) is None:
                    return
            id, subject, was, data = row
            known = self._ledger.get(subject)
            stored = Stored(subject, max(was, last + 1), known.sequence, data)
            entry = self._entry(stored, known.secret, is_late=was > self._mirrored)
            # Within the mirror's stretch, only a write made after the log had lost its tail is an honest one.
            is_honest = entry and (was > self._mirrored or (ended and entry.envelope.time > ended))
            links = entry and (entry.envelope.number, entry.envelope.previous) == (known.number + 1, known.hash)
            if entry is None or not is_honest or not links or known.erased:
                self.set_aside += 1
                continue
            known.number, known.sequence, known.hash = entry.envelope.number, stored.sequence, entry.hash
            known.erased, last = tombstone_of(entry) is not None, stored.sequence
            self._ledger.save([known])
            self.kept, self.moved = self.kept + 1, self.moved + (stored.sequence != was)
            yield stored

    async def settle(self) -> None:
        """What was set aside stays, as evidence. It is encrypted, so an erasure reaches it."""
        async with self._stores.database.bare() as connection:
            await connection.execute(f"update {_TABLE} set pending = false")

    def _entry(self, stored: Stored, secret: bytes | None, *, is_late: bool) -> Entry | None:
        known = self._ledger.get(stored.subject)
        try:
            return readable(stored, secret) if secret or known.destroyed or known.number else None
        except TooNew:
            if is_late:
                raise
            return None
