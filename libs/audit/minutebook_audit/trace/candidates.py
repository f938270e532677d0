"""Narrows the record down to the chats that may hold the needle."""

import re
from collections.abc import AsyncIterator

from minutebook_audit.context import AuditContext
from minutebook_audit.range_walk import walk_ranges
from minutebook_audit.trace.inspector import FileVersions
from minutebook_audit.trace.needle import Needle
from minutebook_views.parameters import SqlParameters
from minutebook_views.partitions import AgeRange
from minutebook_views.search_index import holds_word, is_indexable, matches

_SEQUENCES_AT_ONCE, _WORDS = 50_000, 6
_INDEXED = (("messages", False), ("messages", True), ("unshown_texts", False))
_SHOWN_IN = "select f.sequence from shown_files join chat_facts f using (chat_id) where file_id = any({})"


async def candidate_ids(
    audit: AuditContext, needle: Needle, versions: FileVersions, *, thorough: bool
) -> AsyncIterator[list[str]]:
    """Yields the caller's chats, oldest first. Each query takes one range of ages, and so a few partitions."""

    def query(ages: AgeRange, given: SqlParameters) -> str:
        narrowed = "true" if thorough else f"f.sequence = any(array({_likely(needle, versions, ages, given)}))"
        chats = audit.everything.condition(given, ages)
        return f"select chat_id from chat_facts f where not erased and {narrowed} and {chats} order by f.sequence"

    end = await audit.log.record.head()
    async for ages, rows in walk_ranges(
        audit.queries.connection, query, AgeRange(1, end + 1), widest=_SEQUENCES_AT_ONCE
    ):
        yield [id for (id,) in rows]
        audit.progress(ages.stop - 1, end)


def _likely(needle: Needle, versions: FileVersions, ages: AgeRange, given: SqlParameters) -> str:
    """Those that have files, were shown the kept file, or have a text with the needle's longest words."""
    in_range = ages.holds("first_sequence")
    with_files = f"select first_sequence from chats_with_files where {in_range}"
    queries = [with_files if needle.sha256 else f"{with_files} and not is_picture"]
    if needle.sha256 and versions:
        queries.append(_SHOWN_IN.format(given([id for id, _ in versions])))
    for words, patterns in _ways_to_find(needle):
        for table, unshown in _INDEXED:
            terms = [holds_word(table, word, given, unshown=unshown) for word in words]
            terms += (matches(pattern, given, unshown=unshown) for pattern in patterns)
            queries.append(f"select first_sequence from {table} where {in_range} and {' and '.join(terms)}")
    return " union ".join(queries)


def _ways_to_find(needle: Needle) -> set[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Words and patterns that a text must all have. A pattern is too slow unless the index narrows the texts down."""
    unescapable = _telling(re.findall("[A-Za-z0-9]+", needle.text)) if needle.word_patterns else ()
    if any(map(is_indexable, unescapable)):
        return {(unescapable, tuple(sorted(needle.word_patterns, key=len)[-_WORDS:]))}
    return {(_telling(words), ()) for words in needle.spellings}


def _telling(words: list[str]) -> tuple[str, ...]:
    return tuple(
        sorted(dict.fromkeys(word[:200] for word in words), key=lambda it: (is_indexable(it), len(it)))[-_WORDS:]
    )
