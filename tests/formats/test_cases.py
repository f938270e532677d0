import json
from pathlib import Path

import pytest

from minutebook_events.completion_run import CompletionRun, merge_progress
from minutebook_events.options import Options
from minutebook_events.parts import ToolCall, reasoning_of, text_of
from minutebook_events.progress import TokensGenerated
from minutebook_formats.effort import starts_in_reasoning
from minutebook_formats.parser.deltas import OutputParser
from tests.formats.parsing import chunkings, exactly

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text("utf-8").splitlines()]

every_case = pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])


def parser_for(case, stored=()):
    options = Options(tools=[tool["function"] for tool in case["tools"] or ()], tool_choice=case.get("tool_choice"))
    thinking = {"thinking": case["thinking"]}
    in_reasoning = starts_in_reasoning(case["family"], thinking, has_tools=bool(case["tools"]), default=None)
    return OutputParser(case["family"], options, in_reasoning=in_reasoning, so_far=CompletionRun(stored))


def outcome(case, chunks, stored=()):
    parser = parser_for(case, stored)
    deltas = [delta for chunk in chunks for delta in parser.feed(chunk)]
    last, reason = parser.finish(case["finish"])
    parts = CompletionRun([*stored, *deltas, *last]).parts
    calls = [{"name": part.name, "arguments": json.loads(part.arguments)} for part in parts if type(part) is ToolCall]
    return {"reasoning": reasoning_of(parts), "content": text_of(parts), "tool_calls": calls, "finish_reason": reason}


@every_case
def test_a_case_passes_whole_and_at_every_chunking(case):
    for chunks in chunkings(case["raw"]):
        assert exactly(outcome(case, chunks)) == exactly(case["expect"]), chunks


@every_case
def test_a_takeover_at_any_character_changes_nothing(case):
    first, stored = parser_for(case), []
    for place, character in enumerate(case["raw"], 1):
        stored = merge_progress([*stored, TokensGenerated(text=character), *first.feed(character)])
        assert exactly(outcome(case, [case["raw"][place:]], stored)) == exactly(case["expect"]), place
