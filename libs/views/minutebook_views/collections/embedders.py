"""Which embedding model's vectors a search uses, and which model's are being made."""

import asyncpg

from minutebook_events.base import Value
from minutebook_events.errors import Refusal
from minutebook_views.bulk import Connection

_OLDEST_PGVECTOR = "'{0,7}'::int[]"  # The first with `halfvec`.
# A vendor's build may have words after the numbers.
_HAS_PGVECTOR = f"""
    select regexp_match(coalesce(installed_version, default_version), '^([0-9]+)[.]([0-9]+)')::int[]
        >= {_OLDEST_PGVECTOR}
    from pg_available_extensions where name = 'vector'
"""
_HAS_COLUMN = "select true from pg_attribute where attrelid = 'chunk_vectors'::regclass and attname = 'embedding'"
_ADD_COLUMN = """
    set local lock_timeout = '2s';
    alter table chunk_vectors add column if not exists embedding halfvec not null;
    alter table chunk_vectors alter column embedding set statistics 0, alter column embedding set storage main
"""


class EmbedderSource(Value):
    """`name` is the model's name in the config, and None for the built-in one. A local model has a `checkpoint`."""

    name: str | None
    checkpoint: str | None = None
    revision: str | None = None
    digest: str = ""
    query_prefix: str = ""
    passage_prefix: str = ""

    @property
    def label(self) -> str:
        return self.name or self.checkpoint or ""


class Embedder(Value):
    """`probe` is its vector for a fixed sentence, by which it is known again under another name or address."""

    id: str
    source: EmbedderSource
    probe: tuple[float, ...]


class Embedders(Value):
    """`next` takes over from `serving` once every chunk has its vector. `problem` is why none are being made."""

    serving: Embedder | None = None
    next: Embedder | None = None
    problem: str | None = None

    @property
    def newest(self) -> Embedder | None:
        return self.next or self.serving

    @property
    def ids(self) -> set[str]:
        return {each.id for each in (self.serving, self.next) if each}

    @property
    def awaited_id(self) -> str | None:
        """The embedder whose vectors a file must have to be ready. While it is still loading, no file has them."""
        if self.problem or self.next:
            return None
        return self.serving.id if self.serving else "loading"


async def read_embedders(connection: Connection) -> Embedders:
    state = await connection.fetchval("select state from embedders")
    return Embedders.model_validate_json(state) if state else Embedders()


async def save_embedders(connection: Connection, embedders: Embedders) -> None:
    statement = "insert into embedders values (1, $1) on conflict (id) do update set state = excluded.state"
    await connection.execute(statement, embedders.model_dump_json())


async def why_no_pgvector(connection: Connection) -> str | None:
    if not await connection.fetchval(_HAS_PGVECTOR):
        return "Postgres lacks pgvector 0.7 or later."
    return None


async def add_vector_column(connection: Connection) -> None:
    """Call it in a transaction. Raises a Refusal if Postgres cannot hold vectors."""
    if await connection.fetchval(_HAS_COLUMN):
        return
    if problem := await why_no_pgvector(connection):
        raise Refusal("unavailable", problem)
    try:
        await connection.execute("create extension if not exists vector")
    except asyncpg.InsufficientPrivilegeError:
        raise Refusal("unavailable", "A Postgres superuser must run `create extension vector`.") from None
    except asyncpg.PostgresError as error:
        raise Refusal("unavailable", f"`create extension vector` failed: {error}") from None
    if not await connection.fetchval("select to_regtype('halfvec')::text"):
        raise Refusal("unavailable", "pgvector is in a schema that is not on the search_path of minutebook's user.")
    await connection.execute(_ADD_COLUMN)
