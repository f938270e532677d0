import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.support.upstream import script
from tests.tools.scripts import ANSWER, call, calling

OWN = [{"type": "function", "function": {"name": "mine", "parameters": {"type": "object"}}}]


@pytest.fixture(params=["whole", "streamed"])
def complete(request, api):
    def create(prompt, *tool_ids, **more):
        asked = {"model": "plain", "messages": [{"role": "user", "content": prompt}], **more}
        asked["extra_body"] = {"tool_ids": tool_ids}
        if request.param == "whole":
            return api.openai.chat.completions.create(**asked)
        state = ChatCompletionStreamState()
        for chunk in api.openai.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True}):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    return create


def test_the_client_sees_one_answer_with_the_usage_of_every_round(complete):
    answer = complete(calling(call("calculator", expression="1+1"), first=["Wait. "]), "calculator")
    (choice,) = answer.choices
    assert (choice.message.content, choice.message.tool_calls, choice.finish_reason) == (
        f"Wait. {ANSWER}",
        None,
        "stop",
    )
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (20, 3)


def test_what_a_tool_says_is_text_and_what_it_cites_is_an_annotation(complete):
    prompt = calling(call("announce", text="Hear ye. "), call("report", question=script(words=1)))
    message = complete(prompt, "announce", "report").choices[0].message
    assert message.content == f"Hear ye. {ANSWER}"
    assert [each.url_citation.url for each in message.annotations] == ["https://example.org/times"]


def test_a_call_to_the_client_s_own_function_is_handed_to_it_alone(complete):
    (choice,) = complete(calling(call("add", a=1), call("mine", x=1)), "add", tools=OWN).choices
    assert [(each.function.name, each.function.arguments) for each in choice.message.tool_calls] == [call("mine", x=1)]
    assert choice.finish_reason == "tool_calls"


def test_a_call_that_was_cut_off_is_not_run(complete, upstream, gate):
    prompt = calling(call("pay", gate=gate.path), finish="length")
    (choice,) = complete(prompt, "pay").choices
    assert (choice.finish_reason, gate.callers(), len(upstream.asked(prompt))) == ("length", [], 1)


def test_a_failure_in_a_later_round_is_an_error_that_clients_do_not_retry(api):
    answer = api.complete(calling(call("add", a=1), fail=[{}, {"status": 400}]), tool_ids=["add"])
    assert answer.headers["x-should-retry"] == "false"
    assert (answer.status_code, "scripted failure" in answer.json()["error"]["message"]) == (400, True)


@pytest.mark.parametrize("id", ["ask_user", "get_selection", "launch", "nope"])
def test_a_tool_that_needs_a_person_or_does_not_exist_is_refused(api, id):
    error = api.complete("Hi", tool_ids=[id]).json()["error"]
    assert (error["code"], error["param"], repr(id) in error["message"]) == ("invalid_request", "tool_ids", True)


def test_a_caller_that_hangs_up_stops_the_tools(api, gate):
    with api.streaming(calling(call("look", gate=gate.path)), tool_ids=["look"]):
        gate.reached()
    gate.stopped()
