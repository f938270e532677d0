"""Chat Completions messages in the shapes that templates expect."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import count, takewhile

from minutebook_events.base import JsonObject
from minutebook_events.json_text import json_object_in

_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")


def normalise_turn(message: JsonObject, *, knows_developer: bool) -> JsonObject:
    """Content as one string, reasoning under both of the names that templates read, and no null field."""
    turn = {key: value for key, value in message.items() if value is not None and key not in _REASONING_KEYS}
    content = turn.get("content", "")
    turn["content"] = content if isinstance(content, str) else "\n".join(piece["text"] for piece in content)
    if reasoning := next(filter(None, map(message.get, _REASONING_KEYS)), None):
        turn |= {"reasoning_content": reasoning, "thinking": reasoning}
    if turn["role"] == "developer" and not knows_developer:
        turn["role"] = "system"
    return turn


def decoded_arguments(text: str) -> JsonObject | None:
    return json_object_in(text.strip() or "{}")


def with_decoded_arguments(turn: JsonObject) -> JsonObject:
    if "tool_calls" not in turn:
        return turn
    return turn | {"tool_calls": [call | {"function": _decoded(call["function"])} for call in turn["tool_calls"]]}


def with_family_ids(turns: Sequence[JsonObject], family: str | None) -> list[JsonObject]:
    """Rewrites call ids in the family's style. Mistral's templates refuse others, and Kimi imitates the ids it sees."""
    if family not in ("mistral", "kimi_k2"):
        return list(turns)
    ids: dict[str, str] = {}
    index = count()

    def renamed(call: JsonObject) -> JsonObject:
        kimi_id = f"functions.{call['function']['name']}:{next(index)}"
        ids[call["id"]] = kimi_id if family == "kimi_k2" else _mistral_id(call["id"])
        return call | {"id": ids[call["id"]]}

    def replayed(turn: JsonObject) -> JsonObject:
        if "tool_calls" in turn:
            return turn | {"tool_calls": list(map(renamed, turn["tool_calls"]))}
        if answered := turn.get("tool_call_id"):
            return turn | {"tool_call_id": ids.get(answered) or _mistral_id(answered)}
        return turn

    return list(map(replayed, turns))


def candidate_orderings(turns: Sequence[JsonObject]) -> Iterator[Sequence[JsonObject]]:
    """The turns as they are, then ever more changed to suit a template that is strict about their order."""
    yield turns
    yield with_alternating_roles(turns)
    as_user = _merged([turn | {"role": "user"} if turn["role"] == "system" else turn for turn in turns])
    yield as_user
    if as_user and as_user[0]["role"] == "assistant":
        yield [{"role": "user", "content": ""}, *as_user]


def with_alternating_roles(turns: Sequence[JsonObject]) -> list[JsonObject]:
    """One system message, first, and no two turns in a row from one side."""
    return _merged(with_late_instructions_as_users(turns))


def with_late_instructions_as_users(turns: Sequence[JsonObject]) -> list[JsonObject]:
    """Each keeps its place. At the top it would mean something else, and would change the prefix of every prompt."""
    leading = sum(1 for _ in takewhile(lambda turn: turn["role"] == "system", turns))
    return [
        *turns[:leading],
        *(turn | {"role": "user"} if turn["role"] == "system" else turn for turn in turns[leading:]),
    ]


def joined_content(first: str | list[JsonObject], second: str | list[JsonObject]) -> str | list[JsonObject]:
    if isinstance(first, str) and isinstance(second, str):
        return "\n\n".join(filter(None, (first, second)))
    pieces = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in (first, second) if each)
    return [piece for each in pieces for piece in each]


def _merged(turns: Sequence[JsonObject]) -> list[JsonObject]:
    merged: list[JsonObject] = []
    for turn in turns:
        if merged and merged[-1]["role"] == turn["role"] != "tool" and "tool_calls" not in merged[-1]:
            merged[-1] = merged[-1] | turn | {"content": joined_content(merged[-1]["content"], turn["content"])}
        else:
            merged.append(turn)
    return merged


def _decoded(function: JsonObject) -> JsonObject:
    arguments = decoded_arguments(function["arguments"])
    return function if arguments is None else function | {"arguments": arguments}


def _mistral_id(id: str) -> str:
    return id if len(id) == 9 and id.isascii() and id.isalnum() else hashlib.sha256(id.encode()).hexdigest()[:9]
