"""The grammar of a whole reply: any reasoning, then an answer or calls."""

import json
from collections.abc import Mapping
from dataclasses import replace

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_events.options import NamedTool, Options, OutputFormat
from minutebook_formats.families import FAMILIES, Family, MarkerPair
from minutebook_formats.grammar.calls import CallsGrammar
from minutebook_formats.grammar.lark import LarkBuilder, Unenforceable, check_schema, either

_NO_FORCING = '%llguidance {"no_forcing": true}\n'
_GAP = r"/[ \n]{1,2}/?"
_HARMONY_ANALYSIS = MarkerPair("<|channel|>analysis<|message|>", "<|end|><|start|>assistant")
_HARMONY_FINAL = "<|channel|>final<|message|>"


def is_constrained(options: Options) -> bool:
    return (
        bool(options.output_format) or _must_call(options) or any(each.get("strict") for each in options.offered_tools)
    )


def grammar_for(
    options: Options, family: str | None, tokens: Mapping[str, int], *, in_reasoning: bool, may_open_reasoning: bool
) -> str | None:
    """Returns the grammar, or None if the options need none. `tokens` gives the id of each control token."""
    if not is_constrained(options):
        return None
    if options.continue_last:
        raise Refusal("invalid_request", "Structured output cannot go on from the middle of a message.")
    # llguidance tokenises text that the grammar forces, and would turn a spelled control token into a real one.
    asked = json.dumps(
        [options.offered_tools, options.output_format and options.output_format.json_schema], ensure_ascii=False
    )
    preamble = _NO_FORCING if any(text in asked for text in tokens) else ""
    return preamble + _grammar(
        options, family, tokens, in_reasoning=in_reasoning, may_open_reasoning=may_open_reasoning
    )


def _grammar(
    options: Options, family: str | None, tokens: Mapping[str, int], *, in_reasoning: bool, may_open_reasoning: bool
) -> str:
    if family is None or options.raw:
        return _without_family(options)
    row = FAMILIES[family]
    if family == "mistral" and "[ARGS]" not in tokens:
        row = replace(row, syntax="json_array")
    reply = _ReplyGrammar(LarkBuilder({text: id for text, id in tokens.items() if row.writes(text)}), row, options)
    return reply.grammar(in_reasoning=in_reasoning, may_open_reasoning=may_open_reasoning)


class _ReplyGrammar:
    def __init__(self, lark: LarkBuilder, family: Family, options: Options) -> None:
        self._lark = lark
        self._family = family
        self._options = options
        self._is_harmony = family.syntax == "harmony"
        self._openers = family.openers if options.offered_tools and not self._is_harmony else ()

    def grammar(self, *, in_reasoning: bool, may_open_reasoning: bool) -> str:
        markers = _HARMONY_ANALYSIS if self._is_harmony else self._family.reasoning
        reasoning = ""
        if markers and (in_reasoning or may_open_reasoning):
            reasoning = self._lark.text_until(markers.closer, without=self._openers)
            if not in_reasoning:
                reasoning = f"({self._lark.literal(markers.opener)} {reasoning})?"
        return self._lark.finished(f"{reasoning} {self._body()}")

    def _body(self) -> str:
        gap, final = ("", self._lark.literal(_HARMONY_FINAL)) if self._is_harmony else (_GAP, "")
        calls = self._calls()
        if calls and _must_call(self._options):
            return f"{gap} {calls.whole}"
        if self._options.output_format:
            answer = f"{final} {_json(self._lark, self._options.output_format)}"
            return f"{gap} {either([answer, calls.whole] if calls else [answer])}"
        assert calls
        return either([f"{final} {self._free_text()}", self._calls_after_text(calls)])

    def _calls(self) -> CallsGrammar | None:
        tools, choice = self._options.offered_tools, self._options.tool_choice
        if isinstance(choice, NamedTool):
            tools = tuple(tool for tool in tools if tool.get("name") == choice.name)
        if not tools and _must_call(self._options):
            raise Refusal("invalid_request", "`tool_choice` asks for a tool that is not offered.", param="tool_choice")
        one_only = isinstance(choice, NamedTool) or self._options.parallel_tool_calls is False or self._is_harmony
        return CallsGrammar(self._lark, self._family, tools, several=not one_only) if tools else None

    def _free_text(self) -> str:
        """Text in which the parser can find no call, since that call would not have been held to its schema."""
        unmarked = {"json_series": "{", "python": "["}.get(str(self._family.syntax), "")
        return self._lark.text(without=self._openers, not_starting=unmarked)

    def _calls_after_text(self, calls: CallsGrammar) -> str:
        if not calls.opener:
            return calls.whole
        return f"{self._lark.text_until(calls.opener, without=self._openers)} {calls.rest}"


def _without_family(options: Options) -> str:
    if options.output_format is None or _must_call(options):
        message = "This model's calls cannot be constrained, because its `format` is not known."
        raise Refusal("invalid_request", message, param="tools")
    lark = LarkBuilder({})
    return lark.finished(f"{_GAP} {_json(lark, options.output_format)}")


def _json(lark: LarkBuilder, output_format: OutputFormat) -> str:
    schema: JsonObject = {"type": "object"} if output_format.json_schema is None else output_format.json_schema
    try:
        check_schema(schema)
    except Unenforceable as reason:
        raise Refusal("invalid_request", f"The schema cannot be enforced: {reason}", param="response_format") from None
    return lark.json(schema)


def _must_call(options: Options) -> bool:
    return options.tool_choice == "required" or isinstance(options.tool_choice, NamedTool)
