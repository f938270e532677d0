"""Parses a body only where it is new. An agent resends hundreds of messages and tools to add one or two."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Generic, TypeVar

import msgspec
from msgspec import Raw
from pydantic import BaseModel

from minutebook_events.errors import Refusal
from minutebook_events.json_size import most_values_in
from minutebook_events.json_text import MAX_VALUES, parse_json
from minutebook_gateway.core.recent_items import ParsedItem, RecentItems
from minutebook_gateway.web.fields import MOST_MESSAGES
from minutebook_gateway.web.validation import validated

_Body = TypeVar("_Body", bound=BaseModel)
_FIELDS, _ITEMS = msgspec.json.Decoder(dict[str, Raw]), msgspec.json.Decoder(list[Raw])
_RESENT = {"messages": ("messages",), "tools": ("tools",), "input": ("input", "input_as_sent")}
"""The lists that clients resend, each with the fields that a model may parse it into, item for item."""
_WORTH_IT = 16 * 1024


class ResentBody(Generic[_Body]):
    """A body, cut into what is known and what is `new`, which is itself a body."""

    def __init__(self, model: type[_Body], body: bytes, owner: str, recent: RecentItems) -> None:
        self._model, fields = model, _FIELDS.decode(body)
        names = (name for name in _RESENT if name in fields and name in model.model_fields)
        self._lists = {name: _ResentList(fields[name], (owner, model, name), recent) for name in names}
        self.new = msgspec.json.encode(fields | {name: each.new for name, each in self._lists.items()})

    @property
    def item_count(self) -> int:
        return sum(map(len, self._lists.values()))

    def parsed(self) -> _Body | None:
        """None if the body has a mistake, which only parsing it whole can name by its place.

        The model's own validators see only the new items and the last, and nothing may change an item afterwards.
        """
        try:
            parsed = validated(self._model, parse_json(self.new))
        except (ValueError, RecursionError, Refusal):
            return None
        for name, each in self._lists.items():
            rows = each.completed(zip(*(getattr(parsed, field) for field in _RESENT[name]), strict=True))
            for column, field in enumerate(_RESENT[name]):
                setattr(parsed, field, [row[column] for row in rows])
        return parsed


def cut_up(model: type[_Body], body: bytes, owner: str, recent: RecentItems) -> ResentBody[_Body] | None:
    """None if the body must be parsed whole: it is short, or oddly encoded, or past a limit."""
    if len(body) < _WORTH_IT or (len(body) > MAX_VALUES and most_values_in(body) > MAX_VALUES):
        return None
    try:
        return ResentBody(model, body, owner, recent)
    except (ValueError, RecursionError):
        return None


class _ResentList:
    def __init__(self, json: Raw, scope: object, recent: RecentItems) -> None:
        if len(items := _ITEMS.decode(json)) > MOST_MESSAGES:
            raise ValueError
        prefix = repr(scope).encode()  # With the owner in it, nobody can time what others have sent.
        self._recent, self._digests = recent, [sha256(prefix + item).digest() for item in items]
        self._known = [*map(recent.get, self._digests[:-1]), None][: len(items)]
        self.new = [item for item, known in zip(items, self._known, strict=True) if known is None]

    def __len__(self) -> int:
        return len(self._known)

    def completed(self, parsed: Iterable[ParsedItem]) -> list[ParsedItem]:
        places = (place for place, known in enumerate(self._known) if known is None)
        for place, json, item in zip(places, self.new, parsed, strict=True):
            self._known[place] = item
            self._recent.put(self._digests[place], item, _memory_for(bytes(json)))
        return list(filter(None, self._known))


def _memory_for(json: bytes) -> int:
    """About what an item takes, with the forms that are later made of it."""
    return 2000 + 3 * len(json) + 100 * most_values_in(json)
