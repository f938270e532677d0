"""The items of calls that wait for the client or the user. ChatKit has no approvals, so one is put as a question."""

from collections.abc import Mapping, Sequence
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.chat.reply import ToolStep
from minutebook_events.json_text import json_object_in, parse_json
from minutebook_events.json_values import without_nulls
from minutebook_events.parts import ToolCall, ToolResult, text_of
from minutebook_events.questions import Question

APPROVAL, APPROVE, DENY = "approval", "Approve", "Deny"


def client_call(asked: ToolCall, result: ToolResult | None) -> JsonObject:
    call = {"call_id": asked.id, "name": asked.name, "arguments": json_object_in(asked.arguments) or {}}
    return call | ({"status": "completed", "output": _output(result)} if result else {"status": "pending"})


def structured_input(call: ToolStep, asked: ToolCall) -> JsonObject:
    questions: Sequence[Question] = call.questions
    answers: Mapping[str, Sequence[str]] = call.answers
    if call.awaits == "approval":
        question = f"Run {asked.name} with {asked.arguments.strip() or '{}'}?"
        questions = [Question(id=APPROVAL, question=question, options=(APPROVE, DENY))]
        answers = {} if call.approved is None else {APPROVAL: [APPROVE if call.approved else DENY]}
    if call.status == "waiting":
        return {"status": "pending", "inputs": [_input(question, None) for question in questions]}
    inputs = [_input(question, answers.get(question.id, ())) for question in questions]
    return {"status": "answered" if answers else "skipped", "inputs": inputs}


def _input(question: Question, values: Sequence[str] | None) -> JsonObject:
    answer = None if values is None else {"values": list(values), "skipped": not values}
    asked = without_nulls(id=question.id, question=question.question, answer=answer)
    if not question.options:
        return {"type": "freeform", **asked}
    options = [{"value": option} for option in question.options]
    return {"type": "multiple_choice", **asked, "options": options, "multiple": question.multiple}


def _output(result: ToolResult) -> Any:
    """A result that came through another door need not be JSON."""
    try:
        return parse_json(text_of(result.content))
    except ValueError:
        return text_of(result.content)
