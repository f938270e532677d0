"""The usual way in which each family writes its calls: the parser's table, read the other way."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_formats.families import Family, Headed, Pair, Tagged
from minutebook_formats.parser import Call

NAME = "\0name\0"
INDEX = "\0index\0"


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """Calls are `before`, then `head` ARGUMENTS `tail` for each with `between` them, then `after`."""

    before: str = ""
    head: str
    tail: str = ""
    between: str = ""
    after: str = ""


def spelling_of(family: Family) -> Spelling:
    opener, closer = family.call
    wrapper = family.wrappers[-1] if family.wrappers else Pair("", "")
    envelope = f'{{"name": "{NAME}", "arguments": '
    match family.syntax:
        case "json_object":
            return Spelling(head=f"{opener}\n{envelope}", tail=f"}}\n{closer}", between="\n")
        case "json_array":
            return Spelling(before=f"{opener}[", head=envelope, tail="}", between=", ", after=f"]{closer}")
        case "json_series":
            return Spelling(head=envelope.replace("arguments", "parameters"), tail="}", between="; ")
        case "mistral":
            return Spelling(head=f"{opener}{NAME}[ARGS]")
        case "gemma":
            return Spelling(head=f"{opener}call:{NAME}", tail=closer)
        case "python":
            return Spelling(before="[", head=f"{NAME}(", tail=")", between=", ", after="]")
        case "harmony":
            head = f"<|channel|>commentary {opener}{NAME} <|constrain|>json<|message|>"
            return Spelling(head=head, between=f"{closer}<|start|>assistant")
        case Headed(separator, prefix, numbered):
            head = f"{opener}{prefix}{NAME}{f':{INDEX}' if numbered else ''}{separator}"
            return Spelling(before=wrapper.opener, head=head, tail=closer, after=wrapper.closer)
        case Tagged(name=name, end=end) if family.wrappers:
            head = f"{opener}{name.opener}{NAME}{name.closer}\n"
            return Spelling(before=f"{wrapper.opener}\n", head=head, tail=f"{end}\n", after=wrapper.closer)
        case Tagged(name=name, end=end) if end != closer:
            return Spelling(head=f"{opener}\n{name.opener}{NAME}{name.closer}\n", tail=f"{end}\n{closer}", between="\n")
        case Tagged():
            return Spelling(head=f"{opener}{NAME}\n", tail=closer, between="\n")


def around_value(syntax: Tagged, key: str, *, is_string: bool) -> Pair:
    kind = f' string="{str(is_string).lower()}"' if syntax.says_if_string else ""
    newline = "\n" if syntax.values_on_own_lines else ""
    opener = f"{syntax.key.opener}{key}{syntax.key.closer}{kind}{syntax.value.opener}{newline}"
    return Pair(opener, f"{newline}{syntax.value.closer}\n")


def write_calls(family: Family, calls: Sequence[Call]) -> str:
    spelling = spelling_of(family)
    heads = (spelling.head.replace(INDEX, str(index)).replace(NAME, call.name) for index, call in enumerate(calls))
    written = (
        head + _arguments(family, call.arguments) + spelling.tail for head, call in zip(heads, calls, strict=True)
    )
    return spelling.before + spelling.between.join(written) + spelling.after


def _arguments(family: Family, arguments: JsonObject) -> str:
    match family.syntax:
        case Tagged() as syntax:
            return "".join(_tagged(syntax, key, value) for key, value in arguments.items())
        case "python":
            return ", ".join(f"{key}={_python(value)}" for key, value in arguments.items())
        case "gemma":
            return _gemma(arguments)
    return json.dumps(arguments, ensure_ascii=False)


def _tagged(syntax: Tagged, key: str, value: Any) -> str:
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
