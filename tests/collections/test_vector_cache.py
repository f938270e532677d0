import asyncio
import random
from contextlib import asynccontextmanager

import pytest

from minutebook_events.audit.custody import ErasureFinished, Scope
from minutebook_events.collections.search import Search
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.core.collections import vector_cache
from minutebook_gateway.core.collections.vector_cache import VectorCache, is_worth_caching
from minutebook_gateway.core.gateway import Gateway
from minutebook_settings.loader import load
from minutebook_views.collections import vectors
from minutebook_views.collections.embedders import read_embedders
from minutebook_views.collections.scope import ScopeSize, SearchScope
from minutebook_views.database import Database
from minutebook_views.queries import Views
from tests.collections.support import Shelf
from tests.support.deployment import ADMIN_KEY
from tests.support.waiting import wait_until

SPANS_IN_A_FILE = 3


def put(shelf, name, seed):
    """Returns the subject of a file of 12 chunks."""
    chance = random.Random(seed)
    text = "\n\n".join(" ".join(f"w{chance.randrange(1000, 9999)}" for _ in range(50)) for _ in range(12))
    return f"file.{shelf.put(name, text, chunking={'size': 100, 'overlap': 0})['id']}"


class Searcher:
    def __init__(self, database, **options):
        self._views, self.after_a_read = Views(database), lambda: None
        self.cache = VectorCache(self._open, **options)

    async def _open(self):
        return self._connection()

    @asynccontextmanager
    async def _connection(self):
        async with self._views.connection_as_of(0) as connection:
            yield connection
        self.after_a_read()

    async def check(self, scope):
        """Asserts that the cache finds what the exact comparison does, in the same order."""
        async with self._views.connection_as_of(0) as connection:
            embedder, chance = (await read_embedders(connection)).serving, random.Random(1)
            arguments = connection, scope, embedder.id, [chance.gauss(0, 0.06) for _ in embedder.probe], 10
            found, exact = await self.cache.find(*arguments), await vectors.find_by_vector(*arguments)
        assert list(found.items()) == list(exact.items())
        assert len(found) == 10

    async def warm(self, scope):
        await self.check(scope)
        await self.cache.fill()
        await self.check(scope)


@pytest.fixture
async def database(shelves, monkeypatch):
    monkeypatch.setattr(vectors, "_LONGEST_SPAN", 5)
    async with Database.open(shelves.deployment.servers.postgres_url) as database:
        yield database


@pytest.fixture(scope="module")
def library(shelves):
    """The scope of a collection, and the subjects of its three files."""
    shelf = Shelf(shelves.user())
    subjects = [put(shelf, f"{number}.txt", number) for number in range(3)]
    return SearchScope([shelf.ready().id]), subjects


def erasure_of(subject):
    return ErasureFinished(erasure_id="e", scopes=(Scope(subject=subject),))


@pytest.mark.parametrize(
    ("files", "chunks", "is_worth_it"),
    [(1, 20_000, False), (1, 20_001, True), (9000, 100_000, False), (10_001, 10**6, False)],
)
def test_a_small_scope_or_one_of_too_many_files_is_compared_exactly(files, chunks, is_worth_it):
    assert is_worth_caching(ScopeSize(files, chunks, 0, 0, 0)) == is_worth_it


async def test_copies_give_the_exact_ranking_and_nothing_from_outside_the_scope(database, library):
    searcher, (scope, subjects) = Searcher(database), library

    await searcher.warm(scope)

    assert len(searcher.cache) == 3 * SPANS_IN_A_FILE
    await searcher.check(SearchScope(scope.collection_ids, [(subjects[1], scope.collection_ids[0])]))


async def test_what_does_not_fit_is_compared_in_postgres(database, library):
    searcher = Searcher(database, most_bytes=9000)

    await searcher.warm(library[0])
    await searcher.warm(library[0])

    assert 0 < len(searcher.cache) < 2 * SPANS_IN_A_FILE


async def test_a_new_version_is_not_judged_by_the_old_ones_copies(database, shelf):
    searcher, scope = Searcher(database), SearchScope([shelf.id])
    for seed in range(2):
        await asyncio.to_thread(put, shelf, "a.txt", seed)
        await asyncio.to_thread(shelf.ready)
        await searcher.warm(scope)

    assert len(searcher.cache) == 2 * SPANS_IN_A_FILE


async def test_an_erasure_drops_the_files_copies_and_those_that_are_being_read(database, library):
    searcher, (scope, subjects) = Searcher(database), library
    await searcher.warm(scope)

    searcher.cache.forget(erasure_of(subjects[0]))
    searcher.after_a_read = lambda: searcher.cache.forget(erasure_of(subjects[0]))
    await searcher.warm(scope)

    assert len(searcher.cache) == 2 * SPANS_IN_A_FILE


async def test_an_erased_collection_leaves_no_copies_of_files_that_outlive_it(database, library):
    searcher, (scope, _) = Searcher(database), library
    await searcher.warm(scope)

    searcher.cache.forget(erasure_of(f"collection.{scope.collection_ids[0]}"))

    assert len(searcher.cache) == 0


async def test_a_fill_that_fails_is_made_good_after_the_next_search(database, library):
    def lose_postgres():
        raise Refusal("unavailable", "Postgres is down.")

    searcher = Searcher(database)
    searcher.after_a_read = lose_postgres
    with pytest.raises(Refusal):
        await searcher.warm(library[0])
    searcher.after_a_read = lambda: None

    await searcher.warm(library[0])

    assert len(searcher.cache) == 3 * SPANS_IN_A_FILE


async def test_an_earlier_models_copies_make_room_for_the_new_ones(database, library):
    searcher = Searcher(database)
    await searcher.warm(library[0])

    async with Views(database).connection_as_of(0) as connection:
        assert await searcher.cache.find(connection, library[0], "new", [1.0], 10) == {}
    await searcher.cache.fill()

    assert len(searcher.cache) == 0


async def test_a_gateway_searches_through_its_copies_and_drops_those_that_another_erases(shelves, shelf, monkeypatch):
    def prepare():
        return [put(shelf, f"{seed}.txt", seed) for seed in range(2)], shelf.ready().search("w1234", by="vectors")

    def until_it_holds(count):
        return asyncio.to_thread(wait_until, lambda: len(gateway.file_search.vectors) == count)

    ((first, _), exact), folder = await asyncio.to_thread(prepare), shelves.deployment.folder
    owner, search = Actor(kind="account", id=shelf.api.account_id), Search(query="w1234", by="vectors", rerank=False)
    monkeypatch.setattr(vector_cache, "_EXACT_UP_TO", 0)
    monkeypatch.setattr(vector_cache, "_FEWEST_CHUNKS_A_FILE", 0)
    async with Gateway.open(load(config=folder / "minutebook.toml", data=folder, admin_key=ADMIN_KEY)) as gateway:
        await gateway.log.roster.roll_call()
        await gateway.file_search.search(owner, search)
        await until_it_holds(2)
        monkeypatch.delattr(vector_cache, "find_by_vector")

        found = await gateway.file_search.search(owner, search)

        assert [each.score for each in found.passages] == [each["score"] for each in exact["passages"]]
        with pytest.raises(Refusal, match=shelf.id):
            stranger = Actor(kind="account", id=shelves.auditor.account_id)
            await gateway.file_search.search(stranger, search.model_copy(update={"collection_ids": (shelf.id,)}))
        await asyncio.to_thread(shelves.erase, file=first.removeprefix("file."))
        await until_it_holds(1)
        await asyncio.to_thread(shelves.erase, account=owner.id)
        await until_it_holds(0)


async def test_idle_copies_are_dropped(database, library, monkeypatch):
    searcher = Searcher(database)
    await searcher.warm(library[0])
    monkeypatch.setattr(vector_cache, "_IDLE_SECONDS", -1)

    await searcher.cache.fill()

    assert len(searcher.cache) == 0
