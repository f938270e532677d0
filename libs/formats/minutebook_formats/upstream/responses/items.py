"""An item of the Responses API as one part, and back. What the part does not model is in its opaque data.

Those fields are `item`, the item without the part's own text, and `texts`, which says where that text belongs.
"""

import json
from collections.abc import Iterable

from minutebook_events.base import JsonObject
from minutebook_events.opaque import Opaque

API = "responses"
CALL_KINDS = {
    "function_call": "function",
    "custom_tool_call": "custom",
    "shell_call": "shell",
    "local_shell_call": "local_shell",
}
"""The calls that a client runs and that any API can be told of, with the type of the tool that each calls."""


def opaque_of(fields: JsonObject, provider: str | None = None) -> tuple[Opaque, ...]:
    return (Opaque(api=API, provider=provider, fields=fields),) if fields else ()


def own_fields(opaque: Iterable[Opaque]) -> JsonObject:
    """This API's fields, whoever made them. They are for a client: an upstream gets only its own."""
    return {name: value for each in opaque if each.api == API for name, value in each.fields.items()}


def text_key(piece: JsonObject) -> str:
    return "refusal" if piece.get("type") == "refusal" else "text"


def separator_of(item: JsonObject) -> str:
    return "\n\n" if item.get("type") == "reasoning" else ""


def split_text(item: JsonObject, field: str | None = None) -> tuple[str, JsonObject]:
    """The text of a message or of reasoning, from the pieces in `field`, and the opaque fields that hold the rest."""
    field = field or ("summary" if item.get("summary") and not item.get("content") else "content")
    if not (pieces := item.get(field)):
        return "", {"item": item}
    texts = [piece.get(text_key(piece)) or "" for piece in pieces]
    emptied = [piece | {text_key(piece): ""} if text else piece for piece, text in zip(pieces, texts, strict=True)]
    place = {"field": field, "lengths": list(map(len, texts[:-1]))}
    return separator_of(item).join(texts), {"item": item | {field: emptied}, "texts": place}


def with_text(fields: JsonObject, text: str) -> JsonObject:
    """The item that `split_text` was given."""
    item: JsonObject = fields["item"]
    if not (place := fields.get("texts")):
        return item
    pieces, start, gap = [], 0, len(separator_of(item))
    for piece, length in zip(item[place["field"]], [*place["lengths"], len(text)], strict=True):
        own = text[start : start + length]
        pieces.append(piece | {text_key(piece): own} if own else piece)
        start += length + gap
    return item | {place["field"]: pieces}


def arguments_of(call: JsonObject) -> str:
    """As a function's, which is how every other API is told of the call."""
    if call["type"] == "function_call":
        return str(call.get("arguments") or "")
    if call["type"] == "custom_tool_call":
        return json.dumps({"input": call.get("input") or ""}, ensure_ascii=False)
    action = call.get("action") or {}
    return json.dumps({name: value for name, value in action.items() if "command" in name}, ensure_ascii=False)


def without_arguments(call: JsonObject) -> JsonObject:
    return {name: value for name, value in call.items() if name not in ("arguments", "call_id")}


def qualified_name(kind: str, name: str, namespace: str | None) -> str:
    """The name of the function that stands for a tool, where two tools share a name."""
    prefix = namespace or (None if kind == "function" else kind)
    return f"{prefix}__{name}" if prefix else name


def runs_at_the_vendor(shell: JsonObject) -> bool:
    """Of a shell tool, or of its call."""
    environment = shell.get("environment")
    return environment is not None and not (isinstance(environment, dict) and environment.get("type") == "local")
