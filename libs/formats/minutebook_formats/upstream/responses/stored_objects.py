"""Every caller shares the operator's account at the vendor, so none may name what is stored there."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.errors import Refusal
from minutebook_events.parts import OpaqueBlock
from minutebook_formats.upstream.responses.items import API

_STORED = ("file", "vector_store", "container", "skill", "tunnel", "response", "conversation", "prompt", "continuation")
_ID_ENDINGS = tuple(f"{kind}_{ending}" for kind in (*_STORED, "collection") for ending in ("id", "ids"))
# These hold the client's own data, or only tell of a file without opening it.
_INERT = {
    *("parameters", "output_schema", "input_schema", "schema", "arguments"),
    *("metadata", "client_metadata", "annotations", "results"),
}


def refuse_stored_objects(body: JsonObject, messages: Sequence[Message], provider: str) -> None:
    """`body` is what the caller decides of a request. It may name a container that the chat's own replies made."""
    for name in ("conversation", "prompt"):
        if name in body:
            raise _refused(name, name)
    for item in body["input"]:
        if item.get("type") == "item_reference" or not (item.get("type") or item.get("role")):
            raise _refused("item_reference", "input")
    own = set(_containers_made(messages, provider))
    for param, value in body.items():
        for name in _names_of_stored({param: value}, own):
            raise _refused(name, param)


def _containers_made(messages: Sequence[Message], provider: str) -> Iterator[str]:
    blocks = (part for message in messages for part in message.parts if isinstance(part, OpaqueBlock))
    for each in (each for block in blocks for each in block.opaque if (each.api, each.provider) == (API, provider)):
        match each.fields.get("item"):
            case {"container_id": str(id)} | {"environment": {"container_id": str(id)}}:
                yield id


def _names_of_stored(value: Any, own: Collection[str]) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _names_of_stored(each, own)
    for name, each in value.items() if isinstance(value, dict) else ():
        if name == "container" and isinstance(each, dict) and "id" in each:
            each = each["id"]
        if name.endswith(_ID_ENDINGS) or (name == "container" and isinstance(each, str)):
            if each and not (name.startswith("container") and isinstance(each, str) and each in own):
                yield name
        elif name not in _INERT and isinstance(each, dict | list):
            yield from _names_of_stored(each, own)


def _refused(name: str, param: str) -> Refusal:
    message = f"`{name[:100]}` is not supported: it names an object in the operator's account at the model's vendor."
    return Refusal("invalid_request", message, param=param[:100])
