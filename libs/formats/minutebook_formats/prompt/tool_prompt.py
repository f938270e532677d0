"""Tools, calls and results as ordinary turns, for a template that ignores them."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby

from minutebook_events.base import JsonObject
from minutebook_formats.call_writer import write_calls
from minutebook_formats.families import Family
from minutebook_formats.parser import ParsedCall
from minutebook_formats.prompt.turns import decoded_arguments

# Without the two examples, SmolLM2-1.7B answers even a greeting with a call.
_INSTRUCTIONS = """\
You are a helpful assistant. Answer greetings and general questions yourself, in plain words.

You also have these functions:
<tools>{tools}</tools>

Only if the user's request is about what a function describes, reply with just a call, like this:
{example}

Examples that need no function:
User: Hi there!
Assistant: Hello! How can I help?
User: Who painted the Mona Lisa?
Assistant: Leonardo da Vinci painted it."""

_RESULT = "The function {name} returned: {content}"
_AFTER_RESULTS = "Use this to answer my last message in plain words."
_EXAMPLE = ParsedCall("function_name", {"argument_name": "value"})


def tool_instructions(tools: Sequence[JsonObject], family: Family) -> str:
    return _INSTRUCTIONS.format(tools=json.dumps(tools, ensure_ascii=False), example=write_calls(family, [_EXAMPLE]))


def results_as_text(results: Iterable[tuple[str, str]]) -> str:
    """Takes the name of each function, with what it returned."""
    lines = [_RESULT.format(name=name, content=content) for name, content in results]
    return "\n".join(lines) + f"\n\n{_AFTER_RESULTS}"


def with_tool_prompt(turns: Sequence[JsonObject], tools: Sequence[JsonObject], family: Family) -> list[JsonObject]:
    prompt = tool_instructions(tools, family)
    if turns and turns[0]["role"] == "system":
        return [turns[0] | {"content": f"{turns[0]['content']}\n\n{prompt}"}, *turns[1:]]
    return [{"role": "system", "content": prompt}, *turns]


def with_calls_as_text(turns: Sequence[JsonObject], family: Family) -> list[JsonObject]:
    names = {call["id"]: call["function"]["name"] for turn in turns for call in turn.get("tool_calls", ())}
    written: list[JsonObject] = []
    for are_results, group in groupby(turns, lambda turn: turn["role"] == "tool"):
        neighbours = list(group)
        written += [_results(neighbours, names)] if are_results else [_calls(turn, family) for turn in neighbours]
    return written


def _calls(turn: JsonObject, family: Family) -> JsonObject:
    functions = [call["function"] for call in turn.get("tool_calls", ())]
    if not functions:
        return turn
    calls = [ParsedCall(function["name"], decoded_arguments(function["arguments"]) or {}) for function in functions]
    content = "\n".join(filter(None, (turn["content"], write_calls(family, calls))))
    return {key: value for key, value in turn.items() if key != "tool_calls"} | {"content": content}


def _results(turns: Sequence[JsonObject], names: dict[str, str]) -> JsonObject:
    results = ((names.get(turn.get("tool_call_id", ""), "call"), turn["content"]) for turn in turns)
    return {"role": "user", "content": results_as_text(results)}
