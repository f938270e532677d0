"""Text as the search index holds it: any part of a word can be found, in any case and any script.

What pg_trgm and `lower` take for a letter depends on the database's locale, and under `C` it is ASCII alone. So
Postgres folds only ASCII. A word with other characters is folded here, and is also spelt in capitals, which no folded
word has.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import filterfalse
from string import ascii_uppercase
from unicodedata import normalize

from minutebook_events import letter_case

SEARCHED = '(lower(coalesce(composed, text) collate "C") || other_words)'
"""What is compared with folded words: SQL over the columns that `searched_columns` fills."""
_UNSHOWN = '(lower(unshown collate "C") || unshown_words)'

# A message's two texts share an index. Their trigrams are salted differently, so neither is read for the other's words.
_TRIGRAMS = {
    "messages": f"(word_trigrams({SEARCHED}, 0) || word_trigrams({_UNSHOWN}, 1))",
    "unshown_texts": f"word_trigrams({SEARCHED}, 0)",
}
WITH_WORD_INDEX = tuple(_TRIGRAMS)
"""Each partition has its own trigram index, and its table none, so that one can do without for a while."""

_PENDING_KILOBYTES = 64  # An index never gives back the pages of its pending list, which is 4 MB by default.
_FIRST_IDEOGRAPH = 0x2E80
_TRIGRAM = re.compile("[A-Z0-9]{3}")
_BEFORE, _SNIPPET, _PIECE = 40, 160, 2000


class _Capitals(dict[int, str]):
    """Maps each character to ASCII capitals. One ideograph can be a whole word, so it gets a whole trigram."""

    def __missing__(self, code: int) -> str:
        if code < 0x80:
            return self.setdefault(code, chr(code).upper())
        places = range(1 if code < _FIRST_IDEOGRAPH else 3)
        return self.setdefault(code, "".join(ascii_uppercase[code // 26**place % 26] for place in places))


_CAPITALS = _Capitals()


def without_nul(text: str) -> str:
    """Replaces NUL, which Postgres refuses."""
    return text.replace("\0", "\ufffd")


def fold_case(text: str) -> str:
    return without_nul(letter_case.fold_case(text))


def searched_columns(text: str) -> dict[str, str | None]:
    """The text, and what it takes to search it.

    If the text has its accents as separate characters, `composed` is searched instead, or "cafe" would find "café".
    """
    text = without_nul(text)
    if text.isascii():
        return {"text": text, "composed": None, "other_words": ""}
    composed = normalize("NFC", text)
    beyond_ascii = " ".join(filterfalse(str.isascii, composed.splitlines()))
    written = " ".join(dict.fromkeys(filterfalse(str.isascii, beyond_ascii.split())))
    lowered, folded = set(written.encode().lower().decode().split()), dict.fromkeys(fold_case(written).split())
    words = [word for word in folded if word not in lowered]
    words += [word.translate(_CAPITALS) for word in folded if not word.isascii()]
    return {"text": text, "composed": None if composed == text else composed, "other_words": " ".join(["", *words])}


def unshown_columns(text: str) -> dict[str, str | None]:
    """The same for a message's unshown text, which need not be read back exactly."""
    columns = searched_columns(text)
    return {"unshown": columns["composed"] or columns["text"], "unshown_words": columns["other_words"]}


def word_index_statements(table: str, partition: str) -> tuple[str, str]:
    """They index a partition's words, and keep the planner from taking samples of them."""
    words = f"using gin ({_TRIGRAMS[table]}) with (gin_pending_list_limit = {_PENDING_KILOBYTES})"
    return (
        f"create index {partition}_by_word on {partition} {words}",
        f"alter index {partition}_by_word alter column 1 set statistics 0",
    )


def holds_word(table: str, word: str, bind: Callable[[str], str], *, unshown: bool = False) -> str:
    """A SQL condition that a row's `text`, or its `unshown`, has the word. Any index narrows the rows down."""
    word = fold_case(word)
    terms = [f"strpos({_UNSHOWN if unshown else SEARCHED}, {bind(word)}) > 0"]
    if is_indexable(word):
        trigrams = f"word_trigrams({bind(word.translate(_CAPITALS))}, {int(unshown)})"
        terms.append(f"(not has_word_index('{table}') or {_TRIGRAMS[table]} @> {trigrams})")
    return " and ".join(terms)


def matches(pattern: str, bind: Callable[[str], str], *, unshown: bool = False) -> str:
    """The same for a regular expression of ASCII in lower case. No index serves it."""
    return f"{_UNSHOWN if unshown else SEARCHED} ~ {bind(pattern)}"


def is_indexable(word: str) -> bool:
    """Whether the trigram index can find the word. One with no three letters in a row needs a scan."""
    return _TRIGRAM.search(fold_case(word).translate(_CAPITALS)) is not None


def snippet(text: str, words: Sequence[str]) -> str:
    """Returns one line of the text, starting just before the first of the words."""
    start = max(_first_place(text, [fold_case(word) for word in words]) - _BEFORE, 0)
    line = " ".join(text[start : start + _SNIPPET].split())
    return "…" * (start > 0) + line + "…" * (start + _SNIPPET < len(text))


def _first_place(text: str, folded_words: Sequence[str]) -> int:
    """Folding changes a text's length, so the place is worked out within a short piece of it."""
    overlap = 3 * max(map(len, folded_words), default=0)
    for start in range(0, len(text), _PIECE):
        haystack = fold_case(piece := text[start : start + _PIECE + overlap])
        if places := [place for word in folded_words if (place := haystack.find(word)) >= 0]:
            ends = range(len(piece))
            return start + bisect_right(ends, min(places), key=lambda end: len(fold_case(piece[:end]))) - 1
    return 0
