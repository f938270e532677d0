"""Which chunks a search covers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydantic_core import to_json

from minutebook_events.collections.search import Combination, Filter
from minutebook_views.bulk import Connection
from minutebook_views.parameters import SqlParameters

_OPERATORS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


class ChunkKey(NamedTuple):
    subject: str
    collection_id: str
    number: int


@dataclass(frozen=True)
class SearchScope:
    """Whole collections or, with `places`, only some of their files: each a subject and a collection's id."""

    collection_ids: Sequence[str]
    places: Sequence[tuple[str, str]] | None = None

    def condition(self, bind: SqlParameters) -> str:
        whole = f"collection_id = any({bind(list(self.collection_ids))}::text[])"
        if self.places is None:
            return whole
        subjects, ids = (bind([place[column] for place in self.places]) for column in (0, 1))
        return f"{whole} and (subject, collection_id) in (select * from unnest({subjects}::text[], {ids}::text[]))"

    async def filtered(self, connection: Connection, filter: Filter) -> "SearchScope":
        bind = SqlParameters()
        where = f"{self.condition(bind)} and {_passes(filter, bind)}"
        rows = await connection.fetch(f"select subject, collection_id from file_places where {where}", *bind)
        return SearchScope(self.collection_ids, [(subject, id) for subject, id in rows])


class ScopeSize(NamedTuple):
    """`unindexed` counts the files whose latest words are not in the index, and `unembedded` those without vectors."""

    files: int
    chunks: int
    words: int
    unindexed: int
    unembedded: int


async def size_of(connection: Connection, scope: SearchScope, embedder_id: str | None) -> ScopeSize:
    bind = SqlParameters()
    statement = f"""
        select count(*), coalesce(sum(chunks), 0), coalesce(sum(words), 0)::bigint,
            count(*) filter (where done is distinct from wanted),
            count(*) filter (where chunks > 0 and not {bind(embedder_id or "")} = any(embedder_ids))
        from indexings where {scope.condition(bind)}
    """
    [row] = await connection.fetch(statement, *bind)
    return ScopeSize(*row)


def _passes(filter: Filter, bind: SqlParameters) -> str:
    if isinstance(filter, Combination):
        each = [_passes(part, bind) for part in filter.filters] or [str(filter.type == "and")]
        return f"({f' {filter.type} '.join(each)})"
    held, value = f"(attributes -> {bind(filter.key)}::text)", f"({bind(to_json(filter.value).decode())}::text::jsonb)"
    if operator := _OPERATORS.get(filter.type):
        # Postgres would compare two JSON strings by the database's locale.
        as_text = f"({held} #>> '{{}}') collate \"C\" {operator} ({value} #>> '{{}}')"
        test = f"case jsonb_typeof({held}) when 'string' then {as_text} else {held} {operator} {value} end"
        return f"coalesce(jsonb_typeof({held}) = jsonb_typeof({value}) and {test}, false)"
    test = f"{value} @> {held}" if filter.type in ("in", "nin") else f"{held} = {value}"
    return f"({'not ' if filter.type in ('ne', 'nin') else ''}coalesce({test}, false))"
