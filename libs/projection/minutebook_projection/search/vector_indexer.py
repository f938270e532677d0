"""Gives every chunk a vector. After a change of model, the old vectors serve until the new ones are complete."""

import time
from itertools import accumulate
from operator import mul
from secrets import token_hex

from minutebook_events.account import account_of
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_log import Log
from minutebook_projection.search.encoders import Charge, Encoders
from minutebook_projection.search.word_indexer import INDEXER
from minutebook_settings.collections import CollectionSettings
from minutebook_views.collections import indexing as index
from minutebook_views.collections.embedders import (
    Embedder,
    Embedders,
    EmbedderSource,
    add_vector_column,
    read_embedders,
    save_embedders,
)
from minutebook_views.collections.indexing import Indexing
from minutebook_views.database import Database
from minutebook_views.rewriting import between_rewrites

_LOCK = 0x656D626564  # "embed"
_PROBE, _SAME_MODEL = "The committee read the minutes, and 12 of its members agreed.", 0.999
_TEXTS_AT_ONCE, _CHARACTERS_AT_ONCE = 32, 100_000
_TIMEOUT, _PATIENCE = 120.0, 60.0


class VectorIndexer:
    def __init__(self, log: Log, database: Database, settings: CollectionSettings) -> None:
        self._log, self._database, self._settings = log, database, settings
        self._waiting_since: float | None = None

    async def embed_some(self) -> bool:
        """Returns whether there may be more to do. No model is loaded or called until there is a chunk."""
        async with self._database.asyncpg_connection() as connection:
            if not await connection.fetchval("select exists (select from indexings where chunks > 0)"):
                return False
            if not await connection.fetchval("select pg_try_advisory_lock($1)", _LOCK):
                return False  # Another projector is at it, and a vendor would be paid twice.
            try:
                return await self._embed_noting_problems()
            finally:
                await connection.execute("select pg_advisory_unlock($1)", _LOCK)

    async def _embed_noting_problems(self) -> bool:
        try:
            did_some = await self._embed(await self._encoders())
        except Refusal as refusal:
            self._waiting_since = self._waiting_since or time.monotonic()
            if refusal.problem.code == "no_worker" and time.monotonic() < self._waiting_since + _PATIENCE:
                return False
            await self._save(problem=str(refusal))
            raise Refusal("unavailable", f"New files can be searched only by their words. {refusal}") from None
        self._waiting_since = None
        return did_some

    async def _embed(self, encoders: Encoders) -> bool:
        embedders = await self._with_source(encoders, encoders.configured_embedder())
        assert embedders.newest
        async with self._database.asyncpg_connection() as connection:
            # Whatever serves must have the new files too.
            wanted = [each for each in (embedders.serving, embedders.next) if each and encoders.can_call(each.source)]
            due = {each: await index.unembedded(connection, each.id) for each in wanted}
        if embedders.next and not due[embedders.next]:
            await self._save(serving=embedders.next, next=None)
            return True
        if not any(due.values()):
            await self._save(problem=None)
        failure, did_some = None, False
        for embedder, indexings in due.items():
            try:
                for indexing in indexings:
                    await self._embed_part(encoders, embedder, indexing)
                    did_some = True
            except Refusal as refusal:
                failure = refusal
        if failure and not did_some:
            raise failure
        if did_some:
            await self._save(problem=None)
        return did_some

    async def _with_source(self, encoders: Encoders, source: EmbedderSource) -> Embedders:
        """Makes this model the newest embedder. If it gives the vectors that a known one gave, those are kept."""
        async with self._database.asyncpg_connection() as connection:
            known = await read_embedders(connection)
        if known.newest and known.newest.source == source:
            return known
        async with between_rewrites(self._database) as connection:
            await add_vector_column(connection)
        [probe] = await encoders.embed(source, [source.passage_prefix + _PROBE], Charge(INDEXER, _PROBE))
        twin = next((each for each in (known.serving, known.next) if each and _is_same(each, source, probe)), None)
        embedder = Embedder(id=twin.id if twin else token_hex(3), source=source, probe=probe)
        if known.serving in (None, twin):
            return await self._save(serving=embedder, next=None, problem=None)
        return await self._save(next=embedder, problem=None)

    async def _embed_part(self, encoders: Encoders, embedder: Embedder, indexing: Indexing) -> None:
        async with self._database.asyncpg_connection() as connection:
            texts = await index.next_texts(connection, indexing, embedder.id, _TEXTS_AT_ONCE)
        file = (await self._log.kept_files.load(indexing.file_id)).state
        if not (texts and file and (place := file.places.get(indexing.collection_id))):
            return
        numbers = list(texts)[: sum(size <= _CHARACTERS_AT_ONCE for size in accumulate(map(len, texts.values())))]
        description = f"Chunks {numbers[0]} to {numbers[-1]} of {file.id}, version {indexing.version}."
        charge = Charge(await self._as_of_now(place.payer), description)
        inputs = [embedder.source.passage_prefix + texts[number] for number in numbers]
        vectors = await encoders.embed(embedder.source, inputs, charge)
        if len(vectors[0]) != len(embedder.probe):
            raise Refusal("upstream_error", f"The vectors of {embedder.source.label} have changed in size.")
        await index.add_vectors(self._database, indexing, embedder.id, zip(numbers, vectors, strict=True))

    async def _as_of_now(self, payer: Actor) -> Actor:
        account = (await self._log.accounts.load(account_of(payer.id))).state
        if account is None or account.removed_at:
            return INDEXER
        return payer.model_copy(update={"group_ids": tuple(account.group_ids)})

    async def _encoders(self) -> Encoders:
        return Encoders(self._log, self._settings, await self._log.published_models(), timeout=_TIMEOUT)

    async def _save(self, **changes: Embedder | str | None) -> Embedders:
        async with self._database.asyncpg_connection() as connection:
            before = await read_embedders(connection)
        if (after := before.model_copy(update=changes)) != before:
            async with between_rewrites(self._database) as connection:
                await save_embedders(connection, after)
                if not before.ids <= after.ids:
                    await index.delete_other_vectors(connection, after.ids)
        return after


def _is_same(known: Embedder, source: EmbedderSource, probe: tuple[float, ...]) -> bool:
    is_alike = len(probe) == len(known.probe) and sum(map(mul, probe, known.probe)) > _SAME_MODEL
    return is_alike and known.source.passage_prefix == source.passage_prefix
