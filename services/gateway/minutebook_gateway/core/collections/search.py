"""Searches collections and files. Access is checked at each search, and no result is cached."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from minutebook_events.collections.collection import Collection, UseCollection, may_read, owner_ids_of
from minutebook_events.collections.kept_file import PlaceFile, PlaceSettings, payer_for
from minutebook_events.collections.search import Passage, Search, SearchResult
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.core.chats.maker_looks import note_files_read
from minutebook_gateway.core.collections.access import CollectionAccess
from minutebook_gateway.core.collections.vector_cache import VectorCache, is_worth_caching
from minutebook_gateway.core.quotas.enforcer import QuotaEnforcer
from minutebook_log import Log
from minutebook_log.nats.layout import is_id
from minutebook_projection.search.encoders import Charge, Encoders
from minutebook_projection.search.fusion import fuse
from minutebook_projection.search.status import IndexStatus, index_status
from minutebook_runtime.concurrency import cancel_tasks
from minutebook_settings import Settings
from minutebook_views.collections.catalog import readable_collections
from minutebook_views.collections.embedders import Embedder, Embedders, read_embedders
from minutebook_views.collections.passages import read_passages
from minutebook_views.collections.scope import ChunkKey, ScopeSize, SearchScope, size_of
from minutebook_views.collections.vectors import find_by_vector
from minutebook_views.collections.words import find_by_words

_CANDIDATES, _RERANKED, _LONGEST_RERANKED = 100, 30, 4000
_MODEL_TIMEOUT = 20.0
_WAIT_FOR_COLLECTIONS, _WAIT_FOR_FILES, _POLL_EVERY = 3.0, 20.0, 0.05


class FileSearch:
    def __init__(
        self, log: Log, access: CollectionAccess, quotas: QuotaEnforcer, settings: Callable[[], Settings]
    ) -> None:
        self._log, self._access, self._quotas, self._settings = log, access, quotas, settings
        self.vectors = VectorCache(access.views)
        log.erasures.on(self.vectors.forget)

    @property
    def encoders(self) -> Encoders:
        return Encoders(self._log, self._settings().collections, self._settings().models, timeout=_MODEL_TIMEOUT)

    async def search(self, actor: Actor, search: Search) -> SearchResult:
        actor, notes = await self._access.as_of_now(actor), list[str]()
        scope, size, embedders = await self._once_indexed(await self._scope(actor, search), search)
        if size.unindexed:
            notes.append(f"Files that are still being indexed: {size.unindexed}.")
        passages = await self._find(actor, search, scope, size, embedders, notes) if size.chunks else []
        if passages and search.rerank:
            passages = await self._reranked(actor, search, passages, notes)
        return SearchResult(passages=tuple(passages[: search.limit]), notes=tuple(notes))

    async def check_may_index(self, actor: Actor) -> None:
        """Refuses if the actor would pay for a file's vectors, and has spent their budget."""
        try:
            embedder = self.encoders.configured_embedder()
        except Refusal:
            return
        if embedder.name:
            await self._quotas.check_spending(actor)
            if actor.person:  # The account pays for this, though not for the person's requests.
                await self._quotas.check_spending(payer_for(actor))

    async def status(self) -> IndexStatus:
        async with await self._access.views() as connection:
            return await index_status(connection, self.encoders)

    async def _scope(self, actor: Actor, search: Search) -> SearchScope:
        now, ids = datetime.now(UTC), list(dict.fromkeys(search.collection_ids))
        collections = [await self._access.readable_collection(actor, id) for id in ids]
        if not (ids or search.file_ids):
            async with await self._access.views() as connection:
                readable = await readable_collections(connection, owner_ids_of(actor))
            ids = [each.id for each in readable if not each.has_expired(now)]
            for each in readable:
                await note_files_read(each.id, each.created_at)
        for collection in filter(_expires, collections):
            await self._log.collections.execute(collection.id, actor, UseCollection(now))
        if not search.file_ids:
            return SearchScope(ids)
        if ids:
            return SearchScope(ids, [(f"file.{file}", id) for file in search.file_ids if is_id(file) for id in ids])
        places = [(f"file.{id}", await self._place_of(actor, id)) for id in dict.fromkeys(search.file_ids)]
        return SearchScope(list({id for _, id in places}), places)

    async def _place_of(self, actor: Actor, file_id: str) -> str:
        """Returns a collection whose chunks of this file the actor may search. Failing that, it is indexed alone."""
        file = await self._access.readable_file(actor, file_id)
        for id in file.collection_ids:
            if (collection := await self._access.collection(id)) and may_read(actor, collection):
                return id
        if file_id not in file.places:
            await self.check_may_index(actor)
        await self._log.kept_files.execute(file_id, actor, PlaceFile(None, PlaceSettings()))
        return file_id

    async def _once_indexed(self, whole: SearchScope, search: Search) -> tuple[SearchScope, ScopeSize, Embedders]:
        """Applies the filter, and waits a little for files that were just added."""
        deadline = time.monotonic() + (_WAIT_FOR_FILES if search.file_ids else _WAIT_FOR_COLLECTIONS)
        while True:
            async with await self._access.views() as connection:
                scope = await whole.filtered(connection, search.filter) if search.filter else whole
                embedders = await read_embedders(connection)
                embedder = self._callable(embedders)
                size = await size_of(connection, scope, embedder.id if embedder else None)
            if not size.unindexed or time.monotonic() > deadline:
                return scope, size, embedders
            await asyncio.sleep(_POLL_EVERY)

    def _callable(self, embedders: Embedders) -> Embedder | None:
        known = filter(None, (embedders.serving, embedders.next))
        return next((each for each in known if self.encoders.can_call(each.source)), None)

    async def _find(
        self, actor: Actor, search: Search, scope: SearchScope, size: ScopeSize, embedders: Embedders, notes: list[str]
    ) -> list[Passage]:
        """Searches the words and the vectors at once. No connection is held while it waits for the model."""

        async def by_vectors() -> dict[ChunkKey, float]:
            if (query := await self._query_vector(actor, search, embedders, notes)) is None:
                return {}
            if size.unembedded:
                notes.append(f"Files that could be found only by their words, for now: {size.unembedded}.")
            find = self.vectors.find if is_worth_caching(size) else find_by_vector
            async with await self._access.views() as connection:
                return await find(connection, scope, *query, _CANDIDATES)

        nearest, rankings = asyncio.create_task(by_vectors()), []
        try:
            if search.by != "vectors":
                async with await self._access.views() as connection:
                    rankings.append(await find_by_words(connection, scope, size, search.query, _CANDIDATES))
            rankings.append(await nearest)
        finally:
            await cancel_tasks(nearest)
        best = list(fuse(*rankings).items())[: max(2 * search.limit, _RERANKED)]
        async with await self._access.views() as connection:
            return await read_passages(connection, dict(best))

    async def _query_vector(
        self, actor: Actor, search: Search, embedders: Embedders, notes: list[str]
    ) -> tuple[str, Sequence[float]] | None:
        """Returns the embedder's id, and its vector."""
        if search.by == "words":
            return None
        try:
            self.encoders.configured_embedder()
            if (embedder := self._callable(embedders)) is None:
                raise Refusal(
                    "unavailable", embedders.problem or "The embedding model is still loading.", retry_after=5
                )
            if embedder.source.name:
                await self._quotas.check_spending(actor)
            charge = Charge(actor, "The query of a search of collections.")
            [vector] = await self.encoders.embed(embedder.source, [embedder.source.query_prefix + search.query], charge)
            if len(vector) != len(embedder.probe):
                raise Refusal("upstream_error", f"The vectors of {embedder.source.label} have changed in size.")
        except Refusal as refusal:
            if search.by == "vectors":
                raise
            notes.append(f"The search was by words alone. {refusal}")
            return None
        return embedder.id, vector

    async def _reranked(self, actor: Actor, search: Search, passages: list[Passage], notes: list[str]) -> list[Passage]:
        best = passages[: max(search.limit, _RERANKED)]
        try:
            if (model := self.encoders.reranker) is None:
                return passages
            await self._quotas.check_spending(actor)
            charge = Charge(actor, f"Passages of {', '.join(sorted({each.file_id for each in best}))}.")
            texts = [each.text[:_LONGEST_RERANKED] for each in best]
            scores = await self.encoders.rerank(model, search.query[:_LONGEST_RERANKED], texts, charge)
        except Refusal as refusal:
            notes.append(f"The passages were not reranked. {refusal}")
            return passages
        if not all(0 <= score <= 1 for score in scores):
            scores = [(1 + math.tanh(score / 2)) / 2 for score in scores]  # The logistic function.
        scored = (each.model_copy(update={"score": score}) for each, score in zip(best, scores, strict=True))
        return sorted(scored, key=lambda each: -each.score)


def _expires(collection: Collection) -> bool:
    return collection.idle_days is not None
