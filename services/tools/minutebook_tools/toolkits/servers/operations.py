"""Each operation of an OpenAPI document as a function: its inputs flattened into one schema, and split again."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlencode

from minutebook_events.base import JsonObject
from minutebook_events.json_values import as_text
from minutebook_formats.schema_resolver import SchemaResolver
from minutebook_tools.base import ToolError
from minutebook_tools.toolkits.servers.base import by_valid_name

_METHODS = ("get", "put", "post", "delete", "patch", "head")
_FORM = "application/x-www-form-urlencoded"
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_SEPARATORS = {"form": ",", "spaceDelimited": " ", "pipeDelimited": "|"}


@dataclass
class Operation:
    """One operation of the API.

    An argument that the path and the body both name goes to both. A model sets no header and no cookie.
    """

    method: str
    path: str
    description: str
    properties: JsonObject = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    query: dict[str, str | None] = field(default_factory=dict)  # What joins a list's items, if anything does.
    media_type: str | None = None
    body_fields: list[str] = field(default_factory=list)
    whole_body: str | None = None
    needs_body: bool = False

    @property
    def parameters(self) -> JsonObject:
        return {"type": "object", "properties": self.properties, "required": list(dict.fromkeys(self.required))}

    def target(self, arguments: JsonObject) -> str:
        """The path and the query, quoted."""
        path = _PLACEHOLDER.sub(lambda found: _segment(found[1], arguments.get(found[1])), self.path)
        if {".", ".."} & set(re.split(r"[/\\;]", unquote(unquote(path)))):
            raise ToolError("A path's argument may not hold `.` or `..` as a step.")
        pairs = [pair for name, joiner in self.query.items() for pair in _pairs(name, arguments.get(name), joiner)]
        return f"{path}?{urlencode(pairs, quote_via=quote)}" if pairs else path

    def body(self, arguments: JsonObject) -> JsonObject:
        """Returns the body as keyword arguments for the HTTP request."""
        given = {name: arguments[name] for name in self.body_fields if name in arguments}
        value = arguments.get(self.whole_body) if self.whole_body else given or None
        if self.media_type is None or (value is None and not self.needs_body):
            return {}
        value = {} if value is None else value
        if self.media_type == _FORM and isinstance(value, dict):
            content = urlencode([pair for name, each in value.items() for pair in _pairs(name, each, None)])
        else:
            content = json.dumps(value, ensure_ascii=False)
        return {"content": content.encode(), "headers": {"Content-Type": self.media_type}}


def operations_in(document: JsonObject) -> dict[str, Operation]:
    if not isinstance(document.get("paths"), dict):
        raise ToolError("Its spec has no `paths`, so it is not an OpenAPI document.")
    return by_valid_name(_named_operations(document))


def _named_operations(document: JsonObject) -> Iterator[tuple[str, Operation]]:
    for path, item in document["paths"].items():
        item = SchemaResolver(document).followed(item)
        for method in (method for method in item if method in _METHODS and path.startswith("/")):
            with suppress(AttributeError, KeyError, TypeError):  # One malformed operation does not cost the others.
                name = item[method].get("operationId") or f"{method}{path}".rstrip("}/")
                yield str(name), _operation(SchemaResolver(document), method, path, item)


def _operation(schemas: SchemaResolver, method: str, path: str, item: JsonObject) -> Operation:
    spec = item[method]
    description = "\n".join(dict.fromkeys(filter(None, (spec.get("summary"), spec.get("description")))))
    operation = Operation(method.upper(), path, description)
    for name in _PLACEHOLDER.findall(path):
        operation.properties[name] = {"type": "string"}
        operation.required.append(name)
    listed = map(schemas.followed, [*(item.get("parameters") or ()), *(spec.get("parameters") or ())])
    for parameter in {(each.get("in"), each.get("name")): each for each in listed}.values():
        if parameter.get("in") in ("path", "query"):
            _add_parameter(operation, parameter, schemas)
    _add_body(operation, schemas.followed(spec.get("requestBody")), schemas)
    return operation


def _add_parameter(operation: Operation, parameter: JsonObject, schemas: SchemaResolver) -> None:
    name = parameter["name"]
    described = {"description": parameter["description"]} if parameter.get("description") else {}
    operation.properties[name] = schemas.inlined(parameter.get("schema")) | described
    if parameter.get("required"):
        operation.required.append(name)
    if parameter["in"] == "query":
        style = parameter.get("style", "form")
        operation.query[name] = None if parameter.get("explode", style == "form") else _SEPARATORS.get(style)


def _add_body(operation: Operation, body: JsonObject, schemas: SchemaResolver) -> None:
    content = body.get("content") or {}
    kind = next((kind for kind in content if "json" in kind or kind == "*/*"), _FORM if _FORM in content else None)
    if kind is None:
        return
    operation.media_type, operation.needs_body = "application/json" if "*" in kind else kind, bool(body.get("required"))
    schema = schemas.inlined((content[kind] or {}).get("schema"))
    if len(choices := [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]) == 1:
        schema = choices[0]  # How FastAPI writes a body that may be left out.
    if "properties" in schema:
        fields = {name: each for name, each in schema["properties"].items() if not each.get("readOnly")}
        operation.body_fields = list(fields)
        operation.properties |= {name: each for name, each in fields.items() if name not in operation.properties}
        operation.required += [name for name in schema.get("required", ()) if name in fields]
    else:
        operation.whole_body = "request_body" if "body" in operation.properties else "body"
        operation.properties[operation.whole_body] = schema
        operation.required += [operation.whole_body] if operation.needs_body else []


def _segment(name: str, value: Any) -> str:
    if value is None or not (text := ",".join(map(as_text, value)) if isinstance(value, list) else as_text(value)):
        raise ToolError(f"The argument {name!r} must not be empty.")
    return quote(text, safe=",")


def _pairs(name: str, value: Any, joiner: str | None) -> list[tuple[str, str]]:
    texts = [as_text(each) for each in (value if isinstance(value, list) else [value]) if each is not None]
    return [(name, joiner.join(texts))] if joiner and texts else [(name, text) for text in texts]
