"""What a template is like, learnt by searching it and by rendering known messages."""

import json
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_formats.effort import LEVELS, template_arguments
from minutebook_formats.parser import ParsedCall, Parser
from minutebook_formats.prompt.template import ChatTemplate, TemplateFailed

_SIGNS = (
    ("deepseek_dsml", "｜DSML｜"),
    ("deepseek_v3", "<｜tool▁calls▁begin｜>"),
    ("gpt_oss", "<|channel|>"),
    ("gemma", "<|tool_call>"),
    ("kimi_k2", "<|tool_calls_section_begin|>"),
    ("minimax", "<minimax:tool_call>"),
    ("mistral", "[TOOL_CALLS]"),
    ("glm", "<arg_key>"),
    ("qwen3_coder", "<function=", "<parameter="),
    ("hermes", "<tool_call>"),
    ("pythonic", "<|python_start|>"),
    ("llama3", "<|start_header_id|>", "ipython"),
)
_ALSO_IN_VOCABULARY = ("deepseek_dsml", "mistral")

_QUESTION = {"role": "user", "content": "Which room is free?"}
_CALL = ParsedCall("find_room", {"building": "Annex"})
_TOOL: JsonObject = {
    "name": _CALL.name,
    "description": "Finds a free room.",
    "parameters": {
        "type": "object",
        "properties": {"building": {"type": "string", "description": "Where to look."}},
        "required": ["building"],
    },
}


@dataclass(frozen=True)
class TemplateTraits:
    family: str | None
    renders_calls: bool
    wants_decoded_arguments: bool
    knows_developer: bool
    effort_levels: tuple[str, ...]


def probe_template(
    template: ChatTemplate, *, family: str | None = None, vocabulary: Container[str] = (), name: str = ""
) -> TemplateTraits:
    """A given `family` wins. Otherwise it is the first whose signs are there and that reads the template's calls."""
    decoded = _rendered_call(template, _CALL.arguments)
    encoded = _rendered_call(template, json.dumps(_CALL.arguments))
    renders_calls = bool(decoded or encoded)
    if family is None:
        candidates = _candidates(template, vocabulary, name)
        family = next(
            (
                each
                for each in candidates
                if not renders_calls or _can_parse(each, decoded) or _can_parse(each, encoded)
            ),
            None,
        )
    only_encoded_works = not decoded or (family and not _can_parse(family, decoded) and _can_parse(family, encoded))
    return TemplateTraits(
        family, renders_calls, not only_encoded_works, _knows_developer(template), _effort_levels(template, family)
    )


def _candidates(template: ChatTemplate, vocabulary: Container[str], name: str) -> Iterator[str]:
    for family, *signs in _SIGNS:
        if all(sign in template.source or (family in _ALSO_IN_VOCABULARY and sign in vocabulary) for sign in signs):
            yield family
    if "tools" not in template.variables and ("SmolLM" in template.source or "smollm2" in name.lower()):
        yield "smollm2"


def _rendered_call(template: ChatTemplate, arguments: JsonObject | str) -> str:
    """What follows the question, or nothing if the template leaves the call out."""
    call = {"id": _id_for(template), "type": "function", "function": {"name": _CALL.name, "arguments": arguments}}
    turns: list[JsonObject] = [_QUESTION, {"role": "assistant", "content": "", "tool_calls": [call]}]
    text = _rendered(template, turns, tools=[{"type": "function", "function": _TOOL}], add_generation_prompt=False)
    reply = text.rpartition(_QUESTION["content"])[2]
    return reply if "Annex" in reply else ""


def _id_for(template: ChatTemplate) -> str:
    return f"functions.{_CALL.name}:0" if "<|tool_calls_section_begin|>" in template.source else "a1b2c3d4e"


def _can_parse(family: str, reply: str) -> bool:
    """The header of the assistant's turn has no known length, so each place before the call is tried as the start."""
    name_at = reply.rfind(_CALL.name)
    return any(_CALL in _parsed(family, reply[start:]) for start in range(name_at, max(name_at - 100, -1), -1))


def _parsed(family: str, text: str) -> list[object]:
    parser = Parser(family, [_TOOL])
    return [*parser.feed(text), *parser.finish(cut_off=False)]


def _knows_developer(template: ChatTemplate) -> bool:
    """Whether the template supports the developer role.

    Many copy any role into the prompt, and some name this one but drop its text.
    """
    named = any(f"{quote}developer{quote}" in template.source for quote in "'\"")
    return named and "Be brief." in _rendered(template, [{"role": "developer", "content": "Be brief."}, _QUESTION])


def _effort_levels(template: ChatTemplate, family: str | None) -> tuple[str, ...]:
    if family == "gpt_oss":
        return ("low", "medium", "high")  # Its template copies any word into the prompt.
    return tuple(
        level for level in LEVELS if _rendered(template, [_QUESTION], arguments=template_arguments(level, None, {}))
    )


def _rendered(template: ChatTemplate, turns: list[JsonObject], **settings: Any) -> str:
    try:
        return template.render(turns, **settings)
    except TemplateFailed:
        return ""
