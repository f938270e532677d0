"""How each family of models marks its reasoning and its tool calls. A new family is a new row."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias


class MarkerPair(NamedTuple):
    opener: str
    closer: str


@dataclass(frozen=True)
class HeadedSyntax:
    """A call written as PREFIX NAME SEPARATOR ARGS. A `numbered` name ends in `:INDEX`."""

    separator: str
    prefix: str = ""
    numbered: bool = False


@dataclass(frozen=True)
class TaggedSyntax:
    """A call whose arguments are tags that look like XML, and are not."""

    name: MarkerPair
    key: MarkerPair
    value: MarkerPair
    end: str
    self_closing: str = ""
    says_if_string: bool = False
    values_on_own_lines: bool = False
    end_closes_last_value: bool = False


Syntax: TypeAlias = (
    HeadedSyntax
    | TaggedSyntax
    | Literal["json_object", "json_array", "json_series", "mistral", "gemma", "python", "harmony"]
)


@dataclass(frozen=True, kw_only=True)
class Family:
    """`call` goes round each call, and one of `wrappers` round them all. `unmarked` is where no opener is needed."""

    syntax: Syntax
    call: MarkerPair
    wrappers: tuple[MarkerPair, ...] = ()
    unmarked: Literal["nowhere", "at_start", "anywhere"] = "nowhere"
    specials: tuple[str, ...] = ()
    reasoning: MarkerPair | None = None
    calls_end_reasoning: bool = True
    prompt_opens_reasoning: Literal["never", "if_thinking", "always"] = "never"
    thinks_unasked: Literal["never", "with_tools", "always"] = "never"
    inner_markers: tuple[str, ...] = ()

    @property
    def unmarked_opener(self) -> str:
        """What starts a call anywhere in the text, even without the usual opener."""
        return self.syntax.name.opener if self.unmarked == "anywhere" and isinstance(self.syntax, TaggedSyntax) else ""

    @property
    def openers(self) -> tuple[str, ...]:
        """Everything in free text that may start a call."""
        wrapped = tuple(wrapper.opener for wrapper in self.wrappers)
        return wrapped or tuple(filter(None, (self.call.opener, self.unmarked_opener)))

    @cached_property
    def markers(self) -> tuple[str, ...]:
        syntax = () if isinstance(self.syntax, str) else astuple(self.syntax)
        return tuple(_strings((syntax, self.call, self.wrappers, self.reasoning, self.specials, self.inner_markers)))

    def writes(self, token: str) -> bool:
        """Whether this special token is part of the family's markup, so that the parser must see it."""
        return any(token in marker for marker in self.markers)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _strings(item)


_THINK = MarkerPair("<think>", "</think>")
_TOOL_CALL = MarkerPair("<tool_call>", "</tool_call>")
_CHATML_SPECIALS = ("<|im_end|>", "<|endoftext|>")
_DEEPSEEK_SPECIALS = ("<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>")

FAMILIES: dict[str, Family] = {
    "hermes": Family(
        syntax="json_object",
        call=_TOOL_CALL,
        specials=_CHATML_SPECIALS,
        reasoning=_THINK,
        prompt_opens_reasoning="if_thinking",
    ),
    "qwen3_coder": Family(
        syntax=TaggedSyntax(
            name=MarkerPair("<function=", ">"),
            key=MarkerPair("<parameter=", ">"),
            value=MarkerPair("", "</parameter>"),
            end="</function>",
            values_on_own_lines=True,
        ),
        call=_TOOL_CALL,
        unmarked="anywhere",
        specials=_CHATML_SPECIALS,
        reasoning=_THINK,
        prompt_opens_reasoning="if_thinking",
    ),
    "llama3": Family(
        syntax="json_series",
        call=MarkerPair("<|python_tag|>", ""),
        unmarked="at_start",
        specials=("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"),
    ),
    "mistral": Family(
        syntax="mistral",
        call=MarkerPair("[TOOL_CALLS]", ""),
        specials=("</s>",),
        reasoning=MarkerPair("[THINK]", "[/THINK]"),
        calls_end_reasoning=False,
        inner_markers=("[ARGS]", "[CALL_ID]"),
    ),
    "gpt_oss": Family(
        syntax="harmony",
        call=MarkerPair("to=functions.", "<|call|>"),
        inner_markers=("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|return|>"),
    ),
    "deepseek_v3": Family(
        syntax=HeadedSyntax("<｜tool▁sep｜>"),
        call=MarkerPair("<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>"),
        wrappers=(MarkerPair("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"),),
        specials=_DEEPSEEK_SPECIALS,
        reasoning=_THINK,
        prompt_opens_reasoning="if_thinking",
    ),
    "deepseek_dsml": Family(
        syntax=TaggedSyntax(
            name=MarkerPair('name="', '">'),
            key=MarkerPair('<｜DSML｜parameter name="', '"'),
            value=MarkerPair(">", "</｜DSML｜parameter>"),
            end="</｜DSML｜invoke>",
            self_closing="/>",
            says_if_string=True,
        ),
        call=MarkerPair("<｜DSML｜invoke ", ""),
        wrappers=(
            MarkerPair("<｜DSML｜function_calls>", "</｜DSML｜function_calls>"),
            MarkerPair("<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>"),
        ),
        specials=_DEEPSEEK_SPECIALS,
        reasoning=_THINK,
        prompt_opens_reasoning="if_thinking",
        thinks_unasked="with_tools",
    ),
    "glm": Family(
        syntax=TaggedSyntax(
            name=MarkerPair("", ""),
            key=MarkerPair("<arg_key>", "</arg_key>"),
            value=MarkerPair("<arg_value>", "</arg_value>"),
            end="</tool_call>",
            end_closes_last_value=True,
        ),
        call=_TOOL_CALL,
        specials=("<|user|>", "<|observation|>", "<|endoftext|>"),
        reasoning=_THINK,
        prompt_opens_reasoning="if_thinking",
        thinks_unasked="always",
    ),
    "kimi_k2": Family(
        syntax=HeadedSyntax("<|tool_call_argument_begin|>", prefix="functions.", numbered=True),
        call=MarkerPair("<|tool_call_begin|>", "<|tool_call_end|>"),
        wrappers=(MarkerPair("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),),
        specials=("<|im_end|>",),
        reasoning=_THINK,
        prompt_opens_reasoning="if_thinking",
    ),
    "minimax": Family(
        syntax=TaggedSyntax(
            name=MarkerPair('name="', '">'),
            key=MarkerPair('<parameter name="', '"'),
            value=MarkerPair(">", "</parameter>"),
            end="</invoke>",
        ),
        call=MarkerPair("<invoke ", ""),
        wrappers=(MarkerPair("<minimax:tool_call>", "</minimax:tool_call>"),),
        specials=("[e~[",),
        reasoning=_THINK,
        prompt_opens_reasoning="always",
    ),
    "gemma": Family(
        syntax="gemma",
        call=MarkerPair("<|tool_call>", "<tool_call|>"),
        specials=("<turn|>", "<|tool_response>", "<eos>"),
        reasoning=MarkerPair("<|channel>thought\n", "<channel|>"),
        inner_markers=('<|"|>',),
    ),
    "pythonic": Family(
        syntax="python",
        call=MarkerPair("<|python_start|>", "<|python_end|>"),
        unmarked="at_start",
        specials=("<|eot|>", "<|eom|>", "<|eot_id|>"),
    ),
    "smollm2": Family(syntax="json_array", call=_TOOL_CALL, specials=_CHATML_SPECIALS),
}
