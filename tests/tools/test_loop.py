import json

import pytest

from tests.support.api import ended, take_until, text_of
from tests.support.upstream import script
from tests.support.waiting import wait_until
from tests.tools.scripts import ANSWER, call, calling, endings_of, give, results_of, send_calls, ten_lines, waiting_call


def test_a_call_is_run_and_the_model_answers_from_its_result(api, upstream):
    prompt = calling(call("calculator", expression="6*7"), call("add", a=2, b=3))
    reply = api.finished(api.send(prompt, tool_ids=["calculator", "add"]))
    assert (reply["reply"]["status"], text_of(reply)) == ("finished", ANSWER)
    first, second = upstream.asked(prompt)
    assert [tool["function"]["name"] for tool in first["tools"]] == ["calculator", "add"]
    told = [(each["role"], each.get("tool_call_id"), each["content"]) for each in second["messages"][2:]]
    assert told == [("tool", "call_0", "42"), ("tool", "call_1", "5")]


def test_the_tool_in_the_guide_works_and_is_ten_lines_long(api):
    reply = api.finished(send_calls(api, call("days_between", first="2024-02-01", last="2024-03-01")))
    assert (results_of(reply), len(ten_lines().splitlines())) == ([("29", False)], 10)


def test_tools_are_listed_with_schemas_from_their_signatures(api):
    toolsets = {each["id"]: each for each in api.get("/tools")["data"]}
    kinds = [toolsets[id]["kind"] for id in ("calculator", "add", "get_selection", "ask_user")]
    assert kinds == ["builtin", "plugin", "client", "builtin"]
    assert not {"confirm", "moody", "_card", "Path"} & set(toolsets)
    (add,) = toolsets["add"]["tools"]
    b = {"type": "integer", "default": 1, "description": "The second."}
    assert add["description"] == "Adds two numbers."
    assert add["parameters"] == {"type": "object", "properties": {"a": {"type": "integer"}, "b": b}, "required": ["a"]}


def test_an_unknown_tool_id_is_refused_by_name(api):
    answer = api.http.post(
        f"/minutebook/chats/{api.post('/chats')['id']}/messages", json={"content": "x", "tool_ids": ["nope"]}
    )
    assert (answer.status_code, answer.json()["error"]["param"]) == (400, "tool_ids")
    assert "'nope'" in answer.text


@pytest.mark.parametrize(
    ("made", "told", "is_error"),
    [
        (call("weekday", day="2024-02-29", json="short"), '{"weekday":"Thu"}', False),
        (call("weekday", day="yesterday"), "day: Input should be a valid date", True),
        (call("add", a="many"), "a: 'many' is not of type 'integer'", True),
        (call("add"), "'a' is a required property", True),
        (("add", '{"a": 1'), "not a valid JSON object", True),
        (call("pay", gate="/"), "Unknown tool 'pay'", True),
        (call("misbehave", how="refuse"), "The shop is shut.", True),
        (call("misbehave", how="crash"), "The tool failed with RuntimeError.", True),
        (call("misbehave", how="exit"), "The tool failed with Exited.", True),
        (call("misbehave", how="flood"), "x\n[The result was cut off at 1000 characters.]", False),
        (call("misbehave", how="surrogate"), "a\ufffd\0b", False),
        (call("dawdle"), "stopped after 0.05 seconds", True),
    ],
)
def test_whatever_becomes_of_a_call_goes_back_to_the_model(api, upstream, made, told, is_error):
    prompt = calling(made)
    reply = api.finished(api.send(prompt, tool_ids=["weekday", "add", "misbehave", "dawdle"]))
    ((result, was_error),) = results_of(reply)
    assert (told in result, was_error, text_of(reply)) == (True, is_error, ANSWER)
    assert len(result) < 1100
    assert "hunter2" not in json.dumps(reply)
    *_, asked, answered = upstream.asked(prompt)[1]["messages"]
    assert told in answered["content"]
    assert isinstance(json.loads(asked["tool_calls"][0]["function"]["arguments"]), dict)


def test_the_calls_of_a_round_run_at_once(api, gate):
    sent = send_calls(api, *[call(name, gate=gate.path) for name in ("pay", "look") * 3])
    gate.reached(6)
    gate.open()
    assert results_of(api.finished(sent)) == [("paid", False), ("seen", False)] * 3


def test_one_owner_s_flood_of_calls_leaves_room_for_another_s(api, gate):
    flood = send_calls(api, *[call("look", gate=gate.path)] * 17)
    gate.reached(12)
    other = api.as_user("newcomer")
    assert results_of(other.finished(send_calls(other, call("add", a=1)))) == [("2", False)]
    assert len(gate.callers()) == 12
    gate.open()
    assert endings_of(api.finished(flood)) == ["done"] * 17


def test_a_model_that_never_stops_calling_is_told_to_stop_then_shown_no_tools_and_then_fails(api, upstream):
    prompt = calling(call("add", a=1), then=None)
    reply = api.finished(api.send(prompt, tool_ids=["add"]))
    assert (reply["reply"]["status"], endings_of(reply)) == ("failed", ["done"] * 3)
    assert "used up its rounds" in reply["reply"]["completions"][-1]["outcome"]["problem"]["message"]
    offers = [("tools" in body, body.get("tool_choice")) for body in upstream.asked(prompt)]
    assert offers == [*[(True, None)] * 3, (True, "none"), (False, None)]


@pytest.mark.parametrize("name", ["pay", "look"])
def test_cancelling_a_reply_stops_its_tools(api, upstream, gate, name):
    prompt = calling(call(name, gate=gate.path))
    sent = api.send(prompt, tool_ids=[name])
    gate.reached()
    reply = api.cancel(sent)
    gate.stopped()
    assert (reply["reply"]["status"], endings_of(reply), len(upstream.asked(prompt))) == ("cancelled", ["cancelled"], 1)


def test_a_plug_in_s_events_go_out_while_it_runs_and_its_parts_stay(api, upstream):
    question = script(words=3, hold=2)
    sent = api.send(prompt := calling(call("report", question=question)), tool_ids=["report"])
    with api.events(sent["chat_id"], sent["cursor"]) as stream:
        early = take_until(stream, lambda seen: "w1" in seen[-1].data.get("text", ""))
    step = [frame for frame in early if frame.data.get("step_id")]
    assert [frame.event for frame in step[:4]] == ["ToolCallRequested", "ToolClaimed", "ToolProgressed", "PartShown"]
    assert {frame.data["reply_id"] for frame in step} == {sent["reply_id"]}
    upstream.release(question)
    with api.events(sent["chat_id"], early[-1].id) as stream:
        late = take_until(stream, ended)
    assert "".join(frame.data["text"] for frame in early + late if frame.event == "WidgetTextDelta") == "w0 w1 w2 "
    parts = {part["type"]: part for part in api.finished(sent)["parts"]}
    assert parts["widget"]["tree"]["children"] == [
        {"type": "Text", "id": "body", "value": "w0 w1 w2 ", "streaming": False}
    ]
    assert parts["workflow"]["summary"] == "Searched"
    assert parts["workflow"]["tasks"] == [{"title": "Search", "content": "3 hits", "icon": None, "done": True}]
    assert parts["citation"]["url"] == "https://example.org/times"
    assert '{"order": 7}' in str(upstream.asked(prompt)[1]["messages"][3:])


@pytest.mark.parametrize(
    ("given", "ending", "told"),
    [({"approval": True}, "done", "launched"), ({"approval": False, "reason": "Too soon."}, "denied", "Too soon.")],
)
def test_a_call_that_needs_approval_runs_only_with_it(api, gate, given, ending, told):
    sent = send_calls(api, call("launch", gate=gate.path))
    step = waiting_call(api, sent)
    assert give(api.as_user("stranger"), sent, step, approval=True).status_code == 404
    assert give(api, sent, step, result="launched").status_code == 400
    assert gate.callers() == []
    assert give(api, sent, step, **given).status_code == 200
    reply = api.finished(sent)
    assert (endings_of(reply), len(gate.callers())) == ([ending], given["approval"])
    assert told in results_of(reply)[0][0]
    assert give(api, sent, step, approval=True).status_code == 409


def test_a_client_gives_the_result_of_its_own_tool(api):
    sent = send_calls(api, call("get_selection"))
    give(api, sent, waiting_call(api, sent), result={"text": "é"}).raise_for_status()
    assert results_of(api.finished(sent)) == [('{"text": "é"}', False)]


def test_the_user_answers_the_model_s_questions(api):
    sent = send_calls(api, call("ask_user", questions=[{"question": "Tea?", "options": ["Yes", "No"]}, "Why?"]))
    step = waiting_call(api, sent)
    give(api, sent, step, answers={step["questions"][0]["id"]: "Yes"}).raise_for_status()
    assert results_of(api.finished(sent)) == [("The user answered.\n- Tea? Yes\n- Why? (skipped)", False)]


def test_titles_tags_and_follow_ups_are_written_when_asked_for(api, upstream):
    answer = {"title": "Small talk", "tags": ["greetings"], "follow_ups": ["And you?"]}
    with upstream.answering("<conversation>", f"```json\n{json.dumps(answer)}\n```"):
        sent = api.send("Hello", generate=["title", "tags", "follow_ups"])
        chat = wait_until(lambda: not (chat := api.get(f"/chats/{sent['chat_id']}"))["active"] and chat)
    assert (chat["title"], chat["tags"]) == ("Small talk", ["greetings"])
    assert api.reply(sent)["reply"]["follow_ups"] == ["And you?"]
