"""A checkpoint's chat template. It is untrusted code, so it runs in Jinja's sandbox."""

import json
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, meta, nodes, pass_context
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from minutebook_events.base import JsonObject

SECONDS = 5.0
_TURNS_BETWEEN_CHECKS = 256
_DEADLINE = "minutebook_deadline"
_ANY_DAY = datetime(2025, 1, 1, tzinfo=UTC)


class TemplateFailed(Exception):
    """The template cannot be compiled, or will not render these messages."""


class TemplateLoops(Exception):
    def __init__(self) -> None:
        super().__init__(f"chat template did not finish within {SECONDS:g} s")


class ChatTemplate:
    """`tokens` are the variables that name special tokens, such as `bos_token`."""

    def __init__(self, source: str, tokens: Mapping[str, str] | None = None) -> None:
        self.source = source
        self._tokens = tokens or {}
        environment = _environment()
        try:
            self.variables = frozenset(meta.find_undeclared_variables(environment.parse(source)))
            self._compiled = environment.from_string(_with_deadline_checks(environment.parse(source)))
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
            _DEADLINE: _Deadline(),
        }
        try:
            return self._compiled.render(variables)
        except TemplateLoops:
            raise
        except Exception as error:  # A template can fail in any way that Python can.
            raise TemplateFailed(str(error)) from None


class _Deadline:
    """A time limit in this thread's processor time, so that a busy machine does not make templates fail."""

    def __init__(self) -> None:
        self._turns, self._ends = 0, time.thread_time() + SECONDS

    def turn(self) -> None:
        self._turns += 1
        if self._turns % _TURNS_BETWEEN_CHECKS == 0 and time.thread_time() > self._ends:
            raise TemplateLoops


def _with_deadline_checks(tree: nodes.Template) -> nodes.Template:
    """Adds a deadline check to each loop iteration and macro call, since a thread cannot be stopped from outside."""
    repeated: list[nodes.For | nodes.Macro] = [*tree.find_all(nodes.For), *tree.find_all(nodes.Macro)]
    for node in repeated:
        node.body.insert(0, nodes.ExprStmt(nodes.Filter(nodes.Const(None), _DEADLINE, [], [], None, None)))
    tree.set_environment(tree.environment)  # type: ignore[arg-type]
    tree.set_lineno(1)
    return tree


@pass_context
def _check_deadline(context: Context, _: None) -> None:
    context[_DEADLINE].turn()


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
    environment.filters[_DEADLINE] = _check_deadline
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
