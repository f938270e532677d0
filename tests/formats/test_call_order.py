"""Whatever order a client keeps its calls and results in, a Chat Completions server gets each result after its call."""

from random import Random

from minutebook_formats.upstream.chat.history import with_results_after_calls

PICTURE = [{"type": "image_url", "image_url": {"url": "data:,"}}]


def calling(*ids):
    return {"role": "assistant", "content": "", "tool_calls": [{"id": id, "function": {"name": "f"}} for id in ids]}


def result(id, content="Done."):
    return {"role": "tool", "tool_call_id": id, "content": content}


def test_any_history_comes_out_with_each_call_answered_at_once_in_text():
    chance, said = Random(0), {"role": "user", "content": "Go on."}
    choices = [said, calling("a"), calling("a", "b"), result("a"), result("b"), result("a", PICTURE)]
    choices.append({"role": "tool", "content": "It names no call."})
    for _ in range(2000):
        turns = with_results_after_calls(chance.choices(choices, k=chance.randrange(5)), continues=False)

        places = ((at, turn.get("tool_calls", ())) for at, turn in enumerate(turns, 1))
        due = {at + nth: call["id"] for at, calls in places for nth, call in enumerate(calls)}
        assert {at: turn["tool_call_id"] for at, turn in enumerate(turns) if turn["role"] == "tool"} == due
        assert all(isinstance(turns[at]["content"], str) for at in due)
        assert with_results_after_calls(turns, continues=False) == turns
