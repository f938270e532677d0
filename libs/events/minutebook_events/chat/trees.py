"""Makes a tree of whatever parents a client names, in linear time and without recursion."""

from collections.abc import Mapping
from typing import TypeAlias

Parents: TypeAlias = Mapping[str, str | None]


def resolve_parents(wanted: Parents, stored: Parents) -> dict[str, str | None]:
    """The wanted messages, parents first. One whose parent is missing, or is below it, becomes a root."""
    above = {id: parent for id, parent in stored.items() if parent is not None and id not in wanted}
    parents: dict[str, str | None] = dict.fromkeys(wanted)
    for id, parent in wanted.items():
        if parent is not None and (parent in wanted or parent in stored) and _root(parent, above) != id:
            above[id] = parents[id] = parent
    return _parents_first(parents)


def _root(id: str, above: dict[str, str]) -> str:
    """Finds a message's root, with path compression."""
    path = []
    while id in above:
        path.append(id)
        id = above[id]
    above |= dict.fromkeys(path, id)
    return id


def _parents_first(parents: Parents) -> dict[str, str | None]:
    placed: dict[str, str | None] = {}
    for start in parents:
        waiting: list[str] = []
        id: str | None = start
        while id is not None and id in parents and id not in placed:
            waiting.append(id)
            id = parents[id]
        placed |= {each: parents[each] for each in reversed(waiting)}
    return placed
