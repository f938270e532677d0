"""The flat `messages` list, which repeats the history and is sent whole with every save.

Each message remembers whether it is in the list and how it differs there, so a longer list costs one more mark.
"""

from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.foreign_exports.open_webui import parts_of
from minutebook_events.json_values import changed_keys
from minutebook_events.parts import text_of
from minutebook_gateway.protocols.openwebui.extras_keys import LISTED
from minutebook_gateway.protocols.openwebui.history import History, name_of
from minutebook_gateway.protocols.openwebui.values import role_of


def entries(history: History) -> list[JsonObject]:
    return [_entry(message, history) for message in history.chat.messages.values() if LISTED in message.extras]


def list_marks(sent: list[Any], history: History) -> tuple[dict[str, JsonObject], list[Any]]:
    """The marks, by message id, and the end of the list from where it no longer follows the history."""
    places, path = {name: place for place, name in enumerate(history.messages)}, history.path
    found: dict[str, JsonObject] = {}
    last = -1
    for index, entry in enumerate(sent):
        name = entry.get("id", path[index] if index < len(path) else None) if isinstance(entry, dict) else None
        if isinstance(name, str) and name not in places and history.id(name) in history.chat.deleted_messages:
            continue
        if not isinstance(name, str) or places.get(name, -1) <= last:
            return found, sent[index:]
        last, id = places[name], history.id(name)
        is_changing = id in history.chat.active
        found[id] = _mark(entry, {} if is_changing else history.messages[name])
    return found, []


def loose_text(rest: list[Any], history: History) -> str:
    """What is said in the list alone, as in a document that has no `history`."""
    named = ((entry.get("id"), entry) for entry in rest if isinstance(entry, dict))
    loose = (entry for name, entry in named if not (isinstance(name, str) and history.stored(name)))
    return "\n".join(filter(None, (text_of(parts_of(entry, role_of(entry))) for entry in loose)))


def frozen_entry_extras(placeholder: Message, history: History) -> JsonObject:
    """Extras that keep its entry as it is, since a reply never shows in the list by itself."""
    return {LISTED: _mark(_entry(placeholder, history), {})} if LISTED in placeholder.extras else {}


def _mark(entry: JsonObject, message: JsonObject) -> JsonObject:
    own = changed_keys(message, entry)
    return {"same": sorted(entry.keys() - own.keys()), "own": own}


def _entry(message: Message, history: History) -> JsonObject:
    mark, fields = message.extras[LISTED], history.messages[name_of(message)]
    return {key: fields[key] for key in mark["same"] if key in fields} | dict(mark["own"])
