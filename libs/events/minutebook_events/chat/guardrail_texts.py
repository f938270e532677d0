"""The texts that a guardrail is given. Words can be split over parts or hidden in escapes, so there may be several."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from minutebook_events.json_text import repair_surrogates

Passage: TypeAlias = tuple[str, ...]
"""Pieces of text that are read one straight after another."""

_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))++')
_END = 500
_BACKSLASHES = re.compile(r"\\{2,}")


class MessageBoundaries(tuple[str, ...]):
    """The ends of messages that a template may join, though some were checked before. They are read by themselves."""

    @classmethod
    def of(cls, pieces: Iterable[str]) -> "MessageBoundaries":
        return cls(each if len(each) <= 2 * _END else f"{each[:_END]}\n{each[-_END:]}" for each in pieces)


def guardrail_texts(passages: Sequence[Passage]) -> list[str]:
    """Returns the texts to check. The first is the plainest, and for most requests the only one."""
    whole = [each for each in passages if not isinstance(each, MessageBoundaries)]
    boundaries = [each for each in passages if isinstance(each, MessageBoundaries)]
    return list(dict.fromkeys((*_readings(whole), *(_readings(boundaries) if boundaries else ()))))


def _readings(passages: Sequence[Passage]) -> tuple[str, ...]:
    """Returns each way to join the pieces.

    Servers put nothing or a line break between them, and a model reads that break as a space too.
    """
    joined, spaced, in_lines = ("\n".join(gap.join(each) for each in passages) for gap in ("", " ", "\n"))
    return _unnested(joined), _unescaped(joined), joined, _unnested(spaced), in_lines


def _unescaped(text: str) -> str:
    """JSON's escapes are undone wherever they stand, since a result may be cut off or have prose around it."""
    return repair_surrogates(_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text))


def _unnested(text: str) -> str:
    """JSON within a JSON string has its backslashes doubled, at each level."""
    return _unescaped(_BACKSLASHES.sub(r"\\", _unescaped(text)))
