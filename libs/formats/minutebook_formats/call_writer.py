"""Writes tool calls as each family usually does. It is the inverse of the parser, from the same table."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_formats.families import Family, HeadedSyntax, MarkerPair, TaggedSyntax
from minutebook_formats.parser import ParsedCall

NAME = "\0name\0"
INDEX = "\0index\0"


@dataclass(frozen=True, kw_only=True)
class CallLayout:
    """Calls are `before`, then `head` ARGUMENTS `tail` for each with `between` them, then `after`."""

    before: str = ""
    head: str
    tail: str = ""
    between: str = ""
    after: str = ""


def call_layout_of(family: Family) -> CallLayout:
    opener, closer = family.call
    wrapper = family.wrappers[-1] if family.wrappers else MarkerPair("", "")
    envelope = f'{{"name": "{NAME}", "arguments": '
    match family.syntax:
        case "json_object":
            return CallLayout(head=f"{opener}\n{envelope}", tail=f"}}\n{closer}", between="\n")
        case "json_array":
            return CallLayout(before=f"{opener}[", head=envelope, tail="}", between=", ", after=f"]{closer}")
        case "json_series":
            return CallLayout(head=envelope.replace("arguments", "parameters"), tail="}", between="; ")
        case "mistral":
            return CallLayout(head=f"{opener}{NAME}[ARGS]")
        case "gemma":
            return CallLayout(head=f"{opener}call:{NAME}", tail=closer)
        case "python":
            return CallLayout(before="[", head=f"{NAME}(", tail=")", between=", ", after="]")
        case "harmony":
            head = f"<|channel|>commentary {opener}{NAME} <|constrain|>json<|message|>"
            return CallLayout(head=head, between=f"{closer}<|start|>assistant")
        case HeadedSyntax(separator, prefix, numbered):
            head = f"{opener}{prefix}{NAME}{f':{INDEX}' if numbered else ''}{separator}"
            return CallLayout(before=wrapper.opener, head=head, tail=closer, after=wrapper.closer)
        case TaggedSyntax(name=name, end=end) if family.wrappers:
            head = f"{opener}{name.opener}{NAME}{name.closer}\n"
            return CallLayout(before=f"{wrapper.opener}\n", head=head, tail=f"{end}\n", after=wrapper.closer)
        case TaggedSyntax(name=name, end=end) if end != closer:
            return CallLayout(
                head=f"{opener}\n{name.opener}{NAME}{name.closer}\n", tail=f"{end}\n{closer}", between="\n"
            )
        case TaggedSyntax():
            return CallLayout(head=f"{opener}{NAME}\n", tail=closer, between="\n")


def around_value(syntax: TaggedSyntax, key: str, *, is_string: bool) -> MarkerPair:
    kind = f' string="{str(is_string).lower()}"' if syntax.says_if_string else ""
    newline = "\n" if syntax.values_on_own_lines else ""
    opener = f"{syntax.key.opener}{key}{syntax.key.closer}{kind}{syntax.value.opener}{newline}"
    return MarkerPair(opener, f"{newline}{syntax.value.closer}\n")


def write_calls(family: Family, calls: Sequence[ParsedCall]) -> str:
    spelling = call_layout_of(family)
    heads = (spelling.head.replace(INDEX, str(index)).replace(NAME, call.name) for index, call in enumerate(calls))
    written = (
        head + _arguments(family, call.arguments) + spelling.tail for head, call in zip(heads, calls, strict=True)
    )
    return spelling.before + spelling.between.join(written) + spelling.after


def _arguments(family: Family, arguments: JsonObject) -> str:
    match family.syntax:
        case TaggedSyntax() as syntax:
            return "".join(_tagged(syntax, key, value) for key, value in arguments.items())
        case "python":
            return ", ".join(f"{key}={_python(value)}" for key, value in arguments.items())
        case "gemma":
            return _gemma(arguments)
    return json.dumps(arguments, ensure_ascii=False)


def _tagged(syntax: TaggedSyntax, key: str, value: Any) -> str:
    opener, closer = around_value(syntax, key, is_string=isinstance(value, str))
    return opener + (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)) + closer


def _python(value: Any) -> str:
    match value:
        case str():
            return json.dumps(value, ensure_ascii=False)
        case list():
            return f"[{', '.join(map(_python, value))}]"
        case dict():
            return "{" + ", ".join(f"{_python(key)}: {_python(item)}" for key, item in value.items()) + "}"
    return repr(value)


def _gemma(value: Any) -> str:
    match value:
        case str():
            return f'<|"|>{value}<|"|>'
        case list():
            return f"[{','.join(map(_gemma, value))}]"
        case dict():
            return "{" + ",".join(f"{key}:{_gemma(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)
