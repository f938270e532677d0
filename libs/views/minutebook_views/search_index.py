"""Text as the search index holds it: any part of a word can be found, in any case and any script.

What pg_trgm and `lower` take for a letter depends on the database's locale, and under `C` it is ASCII alone. So text is
folded here, and a word with other characters is indexed a second time, spelt in capitals, which no folded word has.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from string import ascii_uppercase

from minutebook_events import letter_case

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


def index_text(text: str) -> str:
    words = list(dict.fromkeys(fold_case(text).split()))
    if not text.isascii():
        words += [word.translate(_CAPITALS) for word in words if not word.isascii()]
    return " ".join(words)


def like_patterns(word: str) -> list[str]:
    """Indexed text holds the word if it is `like` all of these."""
    word = fold_case(word)
    spellings = [word] if word.isascii() else [word, word.translate(_CAPITALS)]
    return ["%" + re.sub(r"[\\%_]", r"\\\g<0>", spelling) + "%" for spelling in spellings]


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
