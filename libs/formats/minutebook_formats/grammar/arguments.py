"""The grammar of one tool's arguments, in a family's own syntax."""

from collections.abc import Iterator
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_formats.call_writer import around_value
from minutebook_formats.families import Family, TaggedSyntax
from minutebook_formats.grammar.lark import LarkBuilder, Unenforceable, check_schema, either
from minutebook_formats.parser.values import declared_types

_NOTES = {"title", "description", "default", "examples", "$schema", "$comment", "$defs", "definitions"}
_PLAIN_OBJECT = _NOTES | {"type", "properties", "required", "additionalProperties"}
_ANY_PYTHON = """\
python: python_string | python_number | "True" | "False" | "None" | python_list | python_dict
python_list: "[" (python (", " python)*)? "]"
python_dict: "{" (python_string ": " python (", " python_string ": " python)*)? "}"
python_string: %json {"type": "string"}
python_number: %json {"type": "number"}"""


class ArgumentsGrammar:
    """A strict tool's schema is enforced or refused. Any other is enforced as far as it can be."""

    def __init__(self, lark: LarkBuilder, family: Family, tool: JsonObject) -> None:
        self._lark = lark
        self._syntax = family.syntax
        self._strict = bool(tool.get("strict"))
        self._schema = self._enforceable(tool.get("parameters") or {"properties": {}})

    def expression(self) -> str:
        if isinstance(syntax := self._syntax, TaggedSyntax):
            return " ".join(
                f"({self._tagged(syntax, key, schema)}){'' if required else '?'}"
                for key, schema, required in self._properties()
            )
        # Gemma's reader takes JSON too.
        return self._python_keywords() if self._syntax == "python" else self._lark.json(self._schema)

    def in_envelope(self, name: str) -> str:
        """The whole call as one JSON value, which can stand beside a JSON answer that starts the same way."""
        properties = {"name": {"const": name}, "parameters": self._schema}
        return self._json(
            {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
        )

    def _enforceable(self, schema: Any) -> JsonObject:
        if not isinstance(schema, dict):
            raise Unenforceable("`parameters` is not an object")
        schema = schema | {"type": "object"}
        if schema.get("properties") is not None and schema.keys() <= _PLAIN_OBJECT:
            schema = {"additionalProperties": False} | schema
        try:
            check_schema(schema)
        except Unenforceable:
            if self._strict:
                raise
            return _names_only(schema)
        return dict(schema)

    def _properties(self) -> Iterator[tuple[str, JsonObject, bool]]:
        if unknown := sorted(self._schema.keys() - _PLAIN_OBJECT):
            self._give_up(f"`{unknown[0]}` is not supported on the arguments as a whole")
        required, properties = self._schema.get("required", []), self._schema.get("properties", {})
        for key in dict.fromkeys([*properties, *required]):
            if (schema := properties.get(key, True)) is not False:
                yield key, {} if schema is True else schema, key in required

    def _tagged(self, syntax: TaggedSyntax, key: str, schema: JsonObject) -> str:
        is_string = "string" in declared_types(schema)
        if syntax.says_if_string:
            is_string = schema.get("type") == "string" and schema.keys() <= _NOTES | {"type", "enum", "const"}
        opener, closer = around_value(syntax, key, is_string=is_string)
        value = (
            self._text(syntax, schema, closer) if is_string else f"{self._json(schema)} {self._lark.literal(closer)}"
        )
        return f"{self._lark.literal(opener)} {value}"

    def _text(self, syntax: TaggedSyntax, schema: JsonObject, closer: str) -> str:
        """The grammar of an unquoted string value, to which llguidance's rules for JSON strings cannot apply."""
        branches = [branch for branch in _branches(schema) if "string" in declared_types(branch)]
        if not any(branch.keys() <= _NOTES | {"type"} for branch in branches):
            if words := [word for branch in branches for word in _choices(branch) if isinstance(word, str)]:
                words += ["null"] if "null" in declared_types(schema) else []
                return either(self._lark.literal(word + closer) for word in words)
            self._give_up("a string's pattern, format or length is not supported")
        return self._lark.text_until(closer, without=(syntax.value.closer, syntax.key.opener, syntax.end))

    def _python_keywords(self) -> str:
        """Each rule covers the keywords from one on: once for when it is the first written, and once for later."""
        first = later = ""
        for key, schema, required in reversed(list(self._properties())):
            value = self._python(schema)
            as_first = f"{self._lark.literal(f'{key}=')} {value} {later}"
            as_later = f"{self._lark.literal(f', {key}=')} {value}"
            first = self._lark.rule(as_first if required else f"{as_first} | {first}" if first else f"({as_first})?")
            later = self._lark.rule(f"({as_later}){'' if required else '?'} {later}")
        return first

    def _python(self, schema: JsonObject) -> str:
        return either(self._python_branch(branch) for branch in _branches(schema))

    def _python_branch(self, schema: JsonObject) -> str:
        if schema.get("type") == "null":
            return '"None"'
        if schema.get("type") == "boolean":
            return either(f'"{word}"' for word in _choices(schema) or (True, False))
        if _json_is_also_python(schema):
            return self._json(schema)
        if schema.keys() - _NOTES:
            self._give_up("a list or object that may hold booleans or nulls is not supported")
        self._lark.define(_ANY_PYTHON)
        return "python"

    def _json(self, schema: JsonObject) -> str:
        return self._lark.json(
            {key: self._schema[key] for key in ("$defs", "definitions") if key in self._schema} | schema
        )

    def _give_up(self, reason: str) -> None:
        if self._strict:
            raise Unenforceable(f"in this model's syntax for calls, {reason}")


def _names_only(schema: JsonObject) -> JsonObject:
    properties, required = schema.get("properties"), schema.get("required")
    if not isinstance(properties, dict):
        return {"type": "object"}
    known = {"string", "number", "integer", "boolean", "null", "array", "object"}
    types = {key: sorted(declared_types(value) & known) for key, value in properties.items()}
    return {
        "type": "object",
        "properties": {key: {"type": kinds} if kinds else {} for key, kinds in types.items()},
        "required": [key for key in properties if isinstance(required, list) and key in required],
        "additionalProperties": False,
    }


def _branches(schema: JsonObject) -> list[JsonObject]:
    """The schema as alternatives of one type each, where that needs no more than spreading a list."""
    if schema.keys() - _NOTES in ({"anyOf"}, {"oneOf"}):
        choices = schema.get("anyOf") or schema["oneOf"]
        return [branch for choice in choices if isinstance(choice, dict) for branch in _branches(choice)] or [{}]
    if isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    return [schema]


def _choices(schema: JsonObject) -> list[Any]:
    return [schema["const"]] if "const" in schema else schema.get("enum", [])


def _json_is_also_python(schema: object) -> bool:
    """Whether no value can hold `true`, `false` or `null`."""
    if not isinstance(schema, dict) or "prefixItems" in schema or "patternProperties" in schema:
        return schema is False
    if choices := _choices(schema):
        return all(isinstance(choice, str | int | float) and not isinstance(choice, bool) for choice in choices)
    if schema.get("type") == "array":
        return _json_is_also_python(schema.get("items"))
    if schema.get("type") == "object":
        return all(
            map(_json_is_also_python, [schema.get("additionalProperties"), *schema.get("properties", {}).values()])
        )
    return schema.get("type") in ("string", "number", "integer")
