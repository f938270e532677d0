"""The grammar of a reply's calls."""

from collections.abc import Sequence

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_formats.call_writer import INDEX, NAME, call_layout_of
from minutebook_formats.families import Family
from minutebook_formats.grammar.arguments import ArgumentsGrammar
from minutebook_formats.grammar.lark import LarkBuilder, Unenforceable, either
from minutebook_formats.parser import scanner


class CallsGrammar:
    """Calls are `opener` and then `rest`. The two are apart so that free text can run up to the opener."""

    def __init__(self, lark: LarkBuilder, family: Family, tools: Sequence[JsonObject], *, several: bool) -> None:
        self._lark = lark
        self._family = family
        spelling = call_layout_of(family)
        shared = family.call.opener if spelling.head.startswith(family.call.opener) else ""
        self._head, self._tail = spelling.head.removeprefix(shared), spelling.tail
        start = spelling.before + shared
        self.opener = next((opener for opener in family.openers if start.startswith(opener)), "")
        call = lark.rule(either(map(self._call, tools)))
        more = f"({lark.literal(spelling.between + shared)} {call})*" if several else ""
        self.rest = f"{lark.literal(start.removeprefix(self.opener))} {call} {more} {lark.literal(spelling.after)}"

    @property
    def whole(self) -> str:
        if self._family.syntax == "json_series":
            return f"({self._lark.literal(self._family.call.opener)})? {self.rest}"
        return f"{self._lark.literal(self.opener)} {self.rest}"

    def _call(self, tool: JsonObject) -> str:
        name = str(tool.get("name"))
        try:
            if not scanner.NAME.fullmatch(name):
                raise Unenforceable("a name may hold only letters, digits, `_`, `-` and `.`")
            return self._spelt(name, ArgumentsGrammar(self._lark, self._family, tool))
        except Unenforceable as reason:
            message = f"The schema of the tool {name[:100]!r} cannot be enforced: {reason}"
            raise Refusal("invalid_request", message, param="tools") from None

    def _spelt(self, name: str, arguments: ArgumentsGrammar) -> str:
        if self._family.syntax == "json_series":
            return arguments.in_envelope(name)
        head = " /[0-9]{1,6}/ ".join(map(self._lark.literal, self._head.replace(NAME, name).split(INDEX)))
        return f"{head} {arguments.expression()} {self._lark.literal(self._tail)}"
