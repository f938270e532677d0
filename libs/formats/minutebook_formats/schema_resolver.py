"""The schemas in an OpenAPI document or a tool's definition, as plain JSON Schema that needs no document beside it."""

from typing import Any
from urllib.parse import unquote

from minutebook_events.base import JsonObject

_DEEPEST = 32
_NOISE = ("example", "xml", "externalDocs", "discriminator", "nullable", "$id", "$schema")
_DATA = ("enum", "const", "default", "examples", "required")


class SchemaResolver:
    """Resolves the references of one operation or tool.

    A reference that loops, is one too many, or leads to another file allows anything.
    """

    def __init__(self, document: JsonObject, most_references: int = 500) -> None:
        self._document, self._left = document, most_references

    def followed(self, node: Any) -> JsonObject:
        """Resolves a parameter, a body or a path, which may itself be a reference."""
        for _ in range(_DEEPEST):
            if isinstance(node, dict) and isinstance(node.get("$ref"), str):
                node = self._target(node["$ref"])
        return node if isinstance(node, dict) else {}

    def inlined(self, schema: Any, within: tuple[str, ...] = (), depth: int = 0) -> JsonObject:
        if not isinstance(schema, dict) or depth > _DEEPEST:
            return {}
        fields = {key: self._field(key, value, within, depth) for key, value in _as_json_schema(schema).items()}
        if isinstance(reference := fields.pop("$ref", None), str) and reference not in within and self._left:
            self._left -= 1
            fields = self.inlined(self._target(reference), (*within, reference), depth + 1) | fields
        return _merged(fields)

    def _field(self, key: str, value: Any, within: tuple[str, ...], depth: int) -> Any:
        if key in _DATA:
            return value
        if key in ("properties", "patternProperties") and isinstance(value, dict):
            return {name: self.inlined(each, within, depth + 2) for name, each in value.items()}
        if isinstance(value, list):
            return [self.inlined(each, within, depth + 2) if isinstance(each, dict) else each for each in value]
        return self.inlined(value, within, depth + 1) if isinstance(value, dict) else value

    def _target(self, reference: str) -> Any:
        node: Any = self._document if reference.startswith("#/") else None
        for step in reference.split("/")[1:]:
            node = dict(zip(map(str, range(len(node))), node, strict=True)) if isinstance(node, list) else node
            node = node.get(unquote(step).replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return node


def _as_json_schema(schema: JsonObject) -> JsonObject:
    """Converts from OpenAPI 3.0, which has its own keywords for null and for exclusive bounds."""
    fields = {key: value for key, value in schema.items() if key not in _NOISE and not key.startswith("x-")}
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        fields["type"] = [schema["type"], "null"]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(fields.get(exclusive), bool) and fields.pop(exclusive) and bound in fields:
            fields[exclusive] = fields.pop(bound)
    if not isinstance(fields.get("required", []), list):
        del fields["required"]
    return fields


def _merged(schema: JsonObject) -> JsonObject:
    if not isinstance(schema.get("allOf"), list):
        return schema
    merged: JsonObject = {}
    for part in (*filter(lambda part: isinstance(part, dict), schema.pop("allOf")), schema):
        properties = merged.get("properties", {}) | part.get("properties", {})
        required = list(dict.fromkeys([*merged.get("required", ()), *part.get("required", ())]))
        merged |= part | {key: value for key, value in (("properties", properties), ("required", required)) if value}
    return merged
