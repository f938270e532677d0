"""What is said of a Postgres that cannot hold vectors. `test_restoring.py` searches on one."""

import asyncpg
import pytest

from minutebook_events.errors import Refusal
from minutebook_views.collections.embedders import add_vector_column, why_no_pgvector
from tests.support.servers import fresh_servers


@pytest.fixture(scope="module")
def url():
    with fresh_servers() as servers:
        yield servers.postgres_url


@pytest.fixture
async def connection(url):
    connection = await asyncpg.connect(url)
    await connection.execute("begin; create table chunk_vectors ()")
    yield connection
    await connection.close()


@pytest.mark.parametrize(
    ("version", "is_enough"), [(None, False), ("0.6.2", False), ("0.10.0", True), ("0.7.0.vendor-1", True)]
)
async def test_the_version_on_offer_must_have_half_precision(connection, version, is_enough):
    # A temporary table hides the catalog's.
    await connection.execute("create temp table pg_available_extensions as table pg_available_extensions limit 0")
    if version:
        await connection.execute("insert into pg_available_extensions values ('vector', $1)", version)

    assert (await why_no_pgvector(connection) is None) == is_enough


async def test_an_extension_off_the_search_path_is_named_as_the_cause(connection):
    await connection.execute("create schema apart; create extension vector schema apart")
    with pytest.raises(Refusal, match="search_path"):
        await add_vector_column(connection)

    await connection.execute("alter extension vector set schema public")
    await add_vector_column(connection)

    assert await connection.fetch("select embedding from chunk_vectors") == []


async def test_postgres_says_why_it_cannot_create_the_extension(connection):
    await connection.execute("create type vector as ()")

    with pytest.raises(Refusal, match='failed: type "vector" already exists'):
        await add_vector_column(connection)
