"""A JSON Schema, within what Anthropic's structured outputs take."""

import json
from typing import Any

_ONLY_DESCRIBED = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("maxItems", "uniqueItems", "minProperties", "maxProperties"),
}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_BY_NAME, _NESTED = ("properties", "$defs", "definitions"), ("items", "prefixItems", "anyOf", "allOf", "oneOf")


def enforceable(schema: Any) -> Any:
    """Objects are closed. A bound that Anthropic cannot enforce goes into the description, as its own clients do it."""
    if isinstance(schema, list):
        return list(map(enforceable, schema))
    if not isinstance(schema, dict):
        return schema
    kept, described = dict[str, Any](), dict[str, Any]()
    for name, value in schema.items():
        if _is_only_described(name, value):
            described[name] = value
        elif name in _BY_NAME and isinstance(value, dict):
            kept[name] = {key: enforceable(each) for key, each in value.items()}
        else:
            kept["anyOf" if name == "oneOf" else name] = enforceable(value) if name in _NESTED else value
    if "properties" in kept or kept.get("type") == "object":
        kept.setdefault("additionalProperties", False)
    if described:
        kept["description"] = f"{kept.get('description', '')}\n\n{json.dumps(described)}".lstrip()
    return kept


def _is_only_described(name: str, value: Any) -> bool:
    if name == "format":
        return value not in _FORMATS
    return value not in (0, 1) if name == "minItems" else name in _ONLY_DESCRIBED
