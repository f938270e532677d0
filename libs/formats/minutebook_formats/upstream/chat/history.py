"""Puts calls and results in the one order that every server takes: each call's result directly after it."""

from collections.abc import Iterator, Sequence

from minutebook_events.base import JsonObject
from minutebook_formats.prompt.turns import joined_content

_NO_RESULT = "This call was given no result."


def with_results_after_calls(turns: Sequence[JsonObject], *, continues: bool) -> list[JsonObject]:
    """A result that has no call becomes a user's message. Pictures and files follow their round's results."""
    if not continues and _is_in_order(turns):
        return list(turns)
    rounds: list[tuple[JsonObject, list[JsonObject | None]]] = []
    waiting: dict[str | None, list[tuple[list[JsonObject | None], int]]] = {}
    for turn in turns:
        if turn["role"] != "tool":
            results: list[JsonObject | None] = [None] * len(calls := turn.get("tool_calls", ()))
            for place in reversed(range(len(calls))):  # Some servers give every round the same ids.
                waiting.setdefault(calls[place]["id"], []).append((results, place))
            rounds.append((turn, results))
        elif places := waiting.get(turn.get("tool_call_id")):
            results, place = places.pop()
            results[place] = turn
        else:
            said = joined_content("The result of an earlier call of a tool:", turn["content"])
            rounds.append(({"role": "user", "content": said}, []))
    if continues and rounds:
        rounds[-1] = rounds[-1][0], []
    return [each for turn, results in rounds for each in (_round(turn, results) if results else (turn,))]


def _is_in_order(turns: Sequence[JsonObject]) -> bool:
    """Whether each call has its result, of text alone, where it belongs. An agent's session is like that."""
    due: list[JsonObject] = []
    for turn in turns:
        if turn["role"] == "tool":
            if not (due and due.pop()["id"] == turn.get("tool_call_id") and isinstance(turn["content"], str)):
                return False
        elif due:
            return False
        elif "tool_calls" in turn:
            due = turn["tool_calls"][::-1]
    return not due


def _round(turn: JsonObject, results: list[JsonObject | None]) -> Iterator[JsonObject]:
    yield turn
    shown: list[JsonObject] = []
    for call, given in zip(turn["tool_calls"], results, strict=True):
        result = given or {"role": "tool", "tool_call_id": call["id"], "content": _NO_RESULT}
        pieces = [] if isinstance(result["content"], str) else result["content"]
        if attached := [piece for piece in pieces if piece["type"] != "text"]:
            shown += [{"type": "text", "text": f"From the result of {call['function']['name']}:"}, *attached]
            texts = (piece["text"] for piece in pieces if piece["type"] == "text")
            result = result | {"content": "\n".join([*texts, "What else the tool gave follows in the next message."])}
        yield result
    if shown:
        yield {"role": "user", "content": shown}
