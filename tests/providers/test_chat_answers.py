"""What is made of each server's chunks."""

import pytest

from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Refusal
from minutebook_events.options import Options
from minutebook_formats.upstream.apis import APIS
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.failures import from_response
from minutebook_formats.upstream.target import target_of
from tests.providers.test_chat_requests import model_at, said


def read(*choices, **options):
    prompt = Prompt([said("user", "Hello.")], Options(**options))
    reader = APIS["chat"].reader(target_of("m", model_at("generic")), prompt)
    events = [event for choice in choices for event in reader.feed({"choices": [choice]})]
    last, reason = reader.finish()
    return CompletionRun([*events, *last]).parts, reason


def calling(*fragments):
    calls = ({"index": 0, "id": "", "function": {"name": name, "arguments": text}} for name, text in fragments)
    return [{"delta": {"tool_calls": [call]}} for call in calls]


@pytest.mark.parametrize("ending", ["abort", "error", "insufficient_system_resource", "MALFORMED_FUNCTION_CALL"])
def test_an_ending_that_is_not_a_finished_answer_fails_the_reply(ending):
    with pytest.raises(Refusal, match=ending):
        read({"delta": {"content": "Half"}}, {"finish_reason": ending})


def test_a_later_stop_does_not_hide_a_cut_off():
    assert read({"finish_reason": "length"}, {"finish_reason": "stop"})[1] == "length"


@pytest.mark.parametrize(
    ("fragments", "calls"),
    [
        ([("f", '{"x": 1}'), ("g", "{}")], [("f", '{"x": 1}'), ("g", "{}")]),
        ([("f", ""), ("", "{}"), ("f", ""), ("", '{"x": 2}')], [("f", "{}"), ("f", '{"x": 2}')]),
        ([("f", '{"x": [{}'), ("f", ", "), ("f", "{}]}"), ("f", "")], [("f", '{"x": [{}, {}]}')]),
    ],
    ids=["a new name", "the same tool twice", "a name with every fragment"],
)
def test_calls_with_one_index_and_no_ids_are_told_apart(fragments, calls):
    assert [(part.name, part.arguments) for part in read(*calling(*fragments))[0]] == calls


def test_only_the_first_call_is_kept_where_calls_may_not_be_parallel():
    parts, reason = read(*calling(("f", "{}"), ("g", "{}")), parallel_tool_calls=False)

    assert ([part.name for part in parts], reason) == (["f"], "tool_calls")


@pytest.mark.parametrize(
    ("status", "message", "code"),
    [
        (400, "API key not valid. Please pass a valid API key.", "upstream_refused"),
        (429, "Request too large for the context window of your tokens per minute", "rate_limit_exceeded"),
        (500, "the request exceeds the available context size", "context_length_exceeded"),
        (400, "string too long. expected a string with maximum length 64", "invalid_request"),
    ],
)
def test_an_error_is_sorted_by_what_it_says(status, message, code):
    assert from_response(status, {}, b'{"error": {"message": "%b"}}' % message.encode()).problem.code == code
