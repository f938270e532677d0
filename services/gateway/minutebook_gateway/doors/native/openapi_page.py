"""The OpenAPI document as a page. It is plain HTML, so it needs no script and nothing from another host."""

import json
import re
from collections import defaultdict
from html import escape
from typing import Any

from litestar import Request
from litestar.enums import MediaType
from litestar.openapi.plugins import OpenAPIRenderPlugin

from minutebook_events.base import JsonObject

_LIMITS = ("default", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern")
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
details { border-top: 1px solid #8884; padding: .4rem 0 } summary { cursor: pointer }
table { border-collapse: collapse; width: 100% } td { padding: .2rem 1rem .2rem 0; vertical-align: top }
h3 { margin-bottom: .2rem; font-family: monospace } small { opacity: .75 }
"""


class OpenApiPage(OpenAPIRenderPlugin):
    def __init__(self) -> None:
        super().__init__(path="/", media_type=MediaType.HTML)

    def render(self, request: Request[Any, Any, Any], openapi_schema: JsonObject) -> bytes:
        document, groups = json.loads(self.render_json(request, openapi_schema)), defaultdict(list)
        for path, methods in document["paths"].items():
            for method, operation in methods.items():
                groups[operation.get("tags", ["Other"])[0]].append(_operation(method, path, operation))
        routes = "".join(f"<h2>{escape(tag)}</h2>{''.join(groups[tag])}" for tag in sorted(groups))
        shapes = "".join(_shape(*named) for named in sorted(document["components"]["schemas"].items()))
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            f"<title>minutebook API</title><style>{_STYLE}</style><h1>minutebook API</h1>"
            "<p>Send your key as <code>Authorization: Bearer KEY</code>. A * marks what is required. For tools, this "
            f'page is <a href="{escape(self.get_openapi_json_route(request))}">openapi.json</a>.</p>'
            f"{routes}<h2>Shapes</h2>{shapes}</html>"
        ).encode()


def _operation(method: str, path: str, operation: JsonObject) -> str:
    rows = [
        _row(each["name"], each.get("schema", {}) | each, f"In the {each['in']}.", required=each.get("required"))
        for each in operation.get("parameters", ())
    ]
    if body := operation.get("requestBody"):
        rows.append(_row("body", _content(body), required=body.get("required")))
    answers = operation.get("responses", {}).items()
    rows += (_row(f"→ {status}", _content(answer)) for status, answer in answers if status.startswith("2"))
    return (
        f"<details><summary><code><b>{method.upper()}</b> {escape(path)}</code></summary>"
        f"<p>{_prose(operation)}</p><table>{''.join(rows)}</table></details>"
    )


def _shape(name: str, schema: JsonObject) -> str:
    required = schema.get("required", ())
    rows = (_row(field, its, required=field in required) for field, its in schema.get("properties", {}).items())
    return f'<h3 id="{escape(name)}">{escape(name)}</h3>{_prose(schema)}<table>{"".join(rows)}</table>'


def _row(name: str, schema: JsonObject, remark: str = "", *, required: bool | None = False) -> str:
    limits = ", ".join(f"{limit} {json.dumps(schema[limit], default=str)}" for limit in _LIMITS if limit in schema)
    return (
        f"<tr><td><code>{escape(name)}{'*' if required else ''}</code><td>{_type(schema)}"
        f"<td>{remark} {_prose(schema)} <small>{escape(limits)}</small>"
    )


def _type(schema: JsonObject) -> str:
    if reference := schema.get("$ref"):
        name = escape(reference.rpartition("/")[2])
        return f'<a href="#{name}">{name}</a>'
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return " | ".join(map(_type, choices))
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        return " | ".join(f"<code>{escape(json.dumps(value))}</code>" for value in values)
    if schema.get("type") == "array":
        return f"list of ({_type(schema.get('items', {}))})"
    kinds = schema.get("type", "any")
    return escape(schema.get("format") or (kinds if isinstance(kinds, str) else " | ".join(kinds)))


def _content(message: JsonObject) -> JsonObject:
    schemas = (media.get("schema", {}) for media in message.get("content", {}).values())
    return next(schemas, {"type": "nothing"})


def _prose(described: JsonObject) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(described.get("description", "")))
