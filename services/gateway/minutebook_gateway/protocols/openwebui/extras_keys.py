"""Where this door keeps, in the extras of a chat or a message, what only it understands."""

from minutebook_events.base import JsonObject

DOOR, LOCAL_DOOR = "openwebui", "openwebui_local"

FIELD = "openwebui:"
"""Before each key of the document, or of a message, that is kept as it was sent."""

HISTORY, META, VARIABLES = "openwebui_history", "openwebui_meta", "openwebui_variables"
NAME, ABSENT, LISTED, BLOCKING = "openwebui_id", "openwebui_absent", "openwebui_listed", "openwebui_blocking"


def prefixed(fields: JsonObject, prefix: str = FIELD) -> JsonObject:
    return {prefix + key: value for key, value in fields.items()}


def fields_in(extras: JsonObject, prefix: str = FIELD) -> JsonObject:
    return {key.removeprefix(prefix): value for key, value in extras.items() if key.startswith(prefix)}


def without(fields: JsonObject, *keys: str) -> JsonObject:
    return {key: value for key, value in fields.items() if key not in keys}
