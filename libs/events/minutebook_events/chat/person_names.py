"""The names that a request gives for whoever is behind a shared key. One is its `person`; a search matches them all."""

from collections.abc import Iterable, Mapping
from typing import Any

from minutebook_events.base import Event, JsonObject
from minutebook_events.chat.events import ChatCreated, ReplyStarted

NAMING_FIELDS = ("safety_identifier", "user", "metadata")


def names_given(fields: Mapping[str, Any]) -> list[str]:
    """Returns the names in a request's fields, in order of precedence."""
    safety_identifier, user, metadata = map(fields.get, NAMING_FIELDS)
    names = safety_identifier, user, isinstance(metadata, dict) and metadata.get("user_id")
    return [str(name).strip() for name in names if type(name) in (str, int) and str(name).strip()]


def names_in(events: Iterable[Event]) -> list[str]:
    """Returns the names in these events.

    Doors keep them in a chat's or reply's extras, and Responses under `request`.
    """
    extras = [event.extras for event in events if isinstance(event, ChatCreated | ReplyStarted)]
    requests: list[JsonObject] = [each["request"] for each in extras if isinstance(each.get("request"), dict)]
    return list(dict.fromkeys(name for fields in (*extras, *requests) for name in names_given(fields)))
