"""A checkpoint's chat template. It is a stranger's code, so it runs in Jinja's sandbox."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, meta, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from minutebook_events.base import JsonObject

_ANY_DAY = datetime(2025, 1, 1, tzinfo=UTC)


class TemplateFailed(Exception):
    """The template cannot be compiled, or will not render these messages."""


class Template:
    """`tokens` are the variables that name special tokens, such as `bos_token`."""

    def __init__(self, source: str, tokens: Mapping[str, str] | None = None) -> None:
        self.source = source
        self._tokens = tokens or {}
        environment = _environment()
        try:
            self.variables = frozenset(meta.find_undeclared_variables(environment.parse(source)))
            self._compiled = environment.from_string(source)
        except (TemplateError, SyntaxError, RecursionError) as error:
            raise TemplateFailed(str(error)) from None

    def render(
        self,
        messages: Sequence[JsonObject],
        tools: Sequence[JsonObject] = (),
        arguments: JsonObject | None = None,
        *,
        add_generation_prompt: bool = True,
        now: datetime = _ANY_DAY,
    ) -> str:
        variables = {
            "documents": None,
            **(arguments or {}),
            **self._tokens,
            "messages": list(messages),
            "tools": list(tools) or None,
            "add_generation_prompt": add_generation_prompt,
            "strftime_now": lambda layout: now.strftime(layout),
        }
        try:
            return self._compiled.render(variables)
        except Exception as error:  # A template can fail in any way that Python can.
            raise TemplateFailed(str(error)) from None


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and renders as its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _environment() -> ImmutableSandboxedEnvironment:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    environment.filters["tojson"] = _tojson
    environment.globals["raise_exception"] = _raise_exception
    return environment


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes for HTML and sorts the keys, and no model was trained on that."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)
