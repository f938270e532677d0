"""The names that a request gives for whoever is behind a shared key. One is its `person`, and all of them find it."""

from collections.abc import Iterable, Mapping
from typing import Any

from minutebook_events.base import Event, JsonObject
from minutebook_events.chat.events import ChatCreated, ReplyStarted

NAMING_FIELDS = ("safety_identifier", "user", "metadata")


def names_given(fields: Mapping[str, Any]) -> list[str]:
    """In a request's fields, the one that counts most first."""
    safety_identifier, user, metadata = map(fields.get, NAMING_FIELDS)
    names = safety_identifier, user, isinstance(metadata, dict) and metadata.get("user_id")
    return [str(name).strip() for name in names if type(name) in (str, int) and str(name).strip()]


def names_in(events: Iterable[Event]) -> list[str]:
    """Doors keep those fields among the extras of the chat or the reply; Responses keeps them within `request`."""
    extras = [event.extras for event in events if isinstance(event, ChatCreated | ReplyStarted)]
    requests: list[JsonObject] = [each["request"] for each in extras if isinstance(each.get("request"), dict)]
    return list(dict.fromkeys(name for fields in (*extras, *requests) for name in names_given(fields)))
