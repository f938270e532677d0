"""Tools, questions, actions, guardrails and hooks, through the real services."""

import json
from base64 import b64encode

import pytest

from tests.chatkit.client import ClientThread, message, outline, until, updates
from tests.chatkit.media import PNG
from tests.support.upstream import script
from tests.tools.scripts import ANSWER, call, calling

QUESTIONS = [
    {"question": "Size?", "options": ["S", "L"]},
    {"question": "Toppings?", "options": ["A", "B"], "multiple": True},
    {"question": "Name?"},
]


def told(upstream, prompt):
    return upstream.asked(prompt)[-1]["messages"]


def test_a_client_tool_is_offered_with_no_further_config_and_its_result_reaches_the_model(chatkit, upstream):
    thread = chatkit.start(prompt := calling(call("get_selection", scope="all")), model="second")
    pending = thread.events[-1]["item"]
    assert (thread.events[-1]["type"], pending["status"], pending["arguments"]) == (
        "thread.item.done",
        "pending",
        {"scope": "all"},
    )

    events = thread.give({"text": "é"})

    assert (outline(events)[:2], thread.text) == (["stream_options", "added"], ANSWER)
    _, asked, result = told(upstream, prompt)
    assert asked["tool_calls"][0]["id"] == result["tool_call_id"] == pending["call_id"]
    assert (json.loads(result["content"]), upstream.asked(prompt)[-1]["model"]) == ({"text": "é"}, "second")


def test_parallel_calls_are_handed_out_one_by_one_after_the_servers_own(chatkit, upstream):
    selections = call("get_selection", n=1), call("get_selection", n=2)
    thread = chatkit.start(prompt := calling(selections[0], call("calculator", expression="6*7"), selections[1]))

    assert thread.types == ["user_message", "workflow", "client_tool_call"]
    assert thread.give("one")[-1]["item"]["arguments"] == {"n": 2}
    thread.give(None)

    assert [each["content"] for each in told(upstream, prompt)[2:]] == ['"one"', "42", "null"]


def test_a_result_is_still_accepted_when_hidden_context_follows_the_call(chatkit):
    thread = chatkit.start(calling(call("get_selection")))

    assert outline(thread.act("note", "Behind the call")) == ["stream_options"]
    thread.give(1)

    assert thread.text == ANSWER


def test_a_message_over_a_pending_call_leaves_the_call_out_of_the_thread_and_the_prompt(chatkit, upstream):
    thread = chatkit.start(calling(call("get_selection")))

    thread.say(prompt := script(words=1))

    assert thread.types == ["user_message", "user_message", "assistant_message"]
    assert [each["role"] for each in told(upstream, prompt)] == ["user", "user"]
    assert chatkit.post("threads.add_client_tool_output", thread_id=thread.id, result=1).status_code == 409


def test_questions_are_answered_once_and_the_model_gets_a_line_for_each(chatkit, upstream):
    thread = chatkit.start(prompt := calling(call("ask_user", questions=QUESTIONS)))
    assert [each["type"] for each in thread.items[-1]["inputs"]] == ["multiple_choice", "multiple_choice", "freeform"]

    events = thread.answer(
        answers={"q1": {"values": ["XL", "S"]}, "q2": {"values": ["A", "B"]}, "x": {"values": ["?"]}}
    )

    assert outline(events)[:3] == ["stream_options", "replaced", "added"]
    assert [each["answer"] for each in events[1]["item"]["inputs"]] == [
        {"values": ["XL"], "skipped": False},
        {"values": ["A", "B"], "skipped": False},
        {"values": [], "skipped": True},
    ]
    lines = told(upstream, prompt)[-1]["content"].splitlines()
    assert lines == ["The user answered.", "- Size? XL", "- Toppings? A, B", "- Name? (skipped)"]
    again = chatkit.post("threads.add_structured_input", thread_id=thread.id, item_id=thread.items[1]["id"], input={})
    assert again.status_code == 409


def test_questions_can_be_skipped_outright_or_by_moving_on(chatkit):
    thread = chatkit.start(calling(call("ask_user", questions=QUESTIONS)))
    thread.answer(status="skipped", answers={"q1": {"values": ["S"]}})
    thread.say(calling(call("ask_user", questions=QUESTIONS)))
    thread.say("Never mind.")

    assert [item["status"] for item in thread.of("structured_input")] == ["skipped", "skipped"]


def test_a_tool_that_needs_approval_asks_for_it_as_a_question(chatkit, upstream):
    thread = chatkit.start(prompt := calling(call("delete_all"), call("delete_all")))

    thread.answer(answers={"approval": {"values": ["Approve"]}})
    thread.answer(status="skipped")

    approved, denied = (each["content"] for each in told(upstream, prompt)[-2:])
    assert (approved, "did not approve" in denied) == ("Deleted.", True)


def test_a_chosen_tool_must_be_called(chatkit, upstream):
    chatkit.start(prompt := calling(call("show_menu")), tool_choice={"id": "show_menu"})

    assert upstream.asked(prompt)[0]["tool_choice"] == {"type": "function", "function": {"name": "show_menu"}}


def test_a_tools_event_goes_out_while_the_model_is_silent_and_the_stream_stays_open(chatkit, tmp_path):
    thread, gate = ClientThread(chatkit), tmp_path / "gate"
    with thread.following("threads.create", input=message(calling(call("slow", gate=str(gate))))) as events:
        assert until(events, "progress_update") == {"type": "progress_update", "text": "Waiting", "icon": "clock"}
        next(event for event in events if event.get("item", {}).get("type") == "widget")
        thread.check()
        gate.touch()
        list(events)

    assert thread.text == ANSWER


def test_model_text_is_piped_into_a_text_node(chatkit):
    thread = chatkit.start(calling(call("pipe", question=script(deltas=["Hel", "lo"]))))

    added = next(event["item"] for event in thread.events if event.get("item", {}).get("type") == "widget")
    last = thread.of("widget")[0]["widget"]["children"][0]
    assert added["widget"]["children"][0]["value"] == ""
    assert "".join(each["delta"] for each in updates(thread.events, "value_delta")) == "Hello"
    assert (last["value"], last["streaming"]) == ("Hello", False)


def test_what_a_tool_shows_reaches_the_user_and_what_it_hides_reaches_only_the_model(chatkit, upstream):
    thread = chatkit.start(prompt := calling(call("report")))

    tasks, plain, as_json, converted = (each["content"] for each in told(upstream, prompt)[3:])
    assert ("Read the ledger" in tasks, "plain note" in plain, '{"cart": 2}' in as_json) == (True, True, True)
    assert converted == "The secret is seven."
    assert "plain note" not in json.dumps([thread.events, thread.reload()])
    assert thread.items[-1]["content"][0]["annotations"][0]["source"]["id"] == "ledger"
    assert {"type": "notice", "level": "warning", "message": "Mind the gap"} in thread.events
    assert {"type": "client_effect", "name": "confetti", "data": {"count": 3}} in thread.events


def test_an_action_can_have_the_threads_model_answer(chatkit, api):
    thread = chatkit.start("Hi", model="second")

    thread.act("explain", "Why?")

    assert thread.types == ["user_message", "assistant_message", "assistant_message"]
    assert api.get(f"/chats/{thread.id}")["messages"][-1]["reply"]["model"] == "second"


def test_a_sync_action_gives_its_widget_and_stores_it(chatkit):
    thread = chatkit.start(calling(call("show_menu")), tool_choice={"id": "show_menu"})
    sender = {"thread_id": thread.id, "item_id": thread.of("widget")[0]["id"]}

    refused = chatkit.post("threads.sync_custom_action", **sender, action={"type": "lunch.order", "payload": 7})
    answer = chatkit.ask(
        "threads.sync_custom_action", **sender, action={"type": "lunch.order", "payload": {"dish": "Soup"}}
    )

    assert refused.status_code == 424
    assert "Soup is on its way." in json.dumps(answer)
    assert answer["updated_item"] == thread.reload()[2]
    assert chatkit.ask("threads.sync_custom_action", **sender, action={"type": "note"}) == {}


def test_guardrails_remove_the_runs_items_and_leave_the_users_message(chatkit):
    thread = chatkit.start(calling(call("report"), first=["Let me see."], then=["A leak."]))
    assert (outline(thread.events)[-5:], thread.types) == ([*["removed"] * 4, "error"], ["user_message"])

    assert outline(thread.say("forbidden words")) == ["done", "stream_options", "error"]


def test_a_models_citations_are_mapped_alike_in_the_stream_and_the_item(chatkit, api):
    urls = ("https://a.test/", "https://spam.test/", "https://inside.test/plan")
    cited = [{"type": "url_citation", "url_citation": {"url": url, "title": "T", "end_index": 3}} for url in urls]
    prompt = script(deltas=["One", {"annotations": cited}, " two"])

    thread = chatkit.start(prompt)

    streamed = [each["annotation"] for each in updates(thread.events, "annotation_added")]
    assert [(each["source"]["type"], each["index"]) for each in streamed] == [("url", 3), ("entity", 3)]
    assert thread.items[-1]["content"] == [{"type": "output_text", "text": "One two", "annotations": streamed}]
    assert api.openai.responses.create(model="plain", input=prompt).output_text == "One two"


def test_tags_are_resolved_by_a_plug_in_or_else_given_as_they_are(visitor, upstream):
    ada = {"type": "input_tag", "id": "1", "text": "Ada", "data": {}, "group": "people"}
    broken = {"type": "input_tag", "id": "broken", "text": "Plan", "data": {"pages": 3}}

    thread = visitor("grace").start("Ask ", ada, broken, ada)
    thread.say(prompt := script(words=1))

    said, context = (each["content"] for each in told(upstream, prompt)[:2])
    assert said == "Ask @Ada@Plan@Ada"
    assert (context.count("The file of Ada, as grace may see it."), '@Plan\n{"pages": 3}' in context) == (1, True)
    assert "may see it" not in json.dumps(thread.reload())


def test_a_generated_image_is_a_data_url_and_goes_back_only_to_a_model_that_can_see(chatkit, upstream):
    thread = chatkit.start(calling(call("image_generation", prompt="cat")))
    thread.say(seeing := script(words=1))
    thread.say(blind := script(words=1), model="blind")

    url = f"data:image/png;base64,{b64encode(PNG + b'cat').decode()}"
    note, image = told(upstream, seeing)[3]["content"]
    assert thread.of("generated_image")[0]["image"]["url"] == image["image_url"]["url"] == url
    assert told(upstream, blind)[3] == {"role": "user", "content": note["text"]}


def test_a_plug_in_chooses_the_url_of_each_partial_image_and_of_the_last(chatkit):
    thread = chatkit.start(calling(call("image_generation", prompt="hosted")))

    image, previews = thread.of("generated_image")[0]["image"], updates(thread.events, "generated_image.updated")
    assert image["url"] == f"https://cdn.test/{image['id']}/None"
    assert [(each["image"]["url"][-2:], each["progress"]) for each in previews] == [("/0", 0), ("/1", 1 / 3)]


def test_a_key_may_choose_any_tool_and_a_token_only_those_that_the_config_lists(chatkit, visitor):
    chosen = message(calling(call("unlisted")), tool_choice={"id": "unlisted"})

    refused = visitor().post("threads.create", input=chosen)

    assert (refused.status_code, "choosable_tool_ids" in refused.text) == (400, True)
    assert ClientThread(chatkit).run("threads.create", input=chosen)[-1]["item"]["content"][0]["text"] == ANSWER


def test_a_form_that_is_sent_empty_is_answered_with_each_question_skipped(chatkit):
    thread = chatkit.start(calling(call("ask_user", questions=QUESTIONS)))

    item = thread.answer(answers={})[1]["item"]

    assert (item["status"], [each["answer"]["skipped"] for each in item["inputs"]]) == ("answered", [True] * 3)


@pytest.mark.parametrize(
    ("name", "data"), [("notes.txt", "My password".encode("utf-16")), ("password.png", PNG), ("a.csv", b"password")]
)
def test_an_input_guardrail_reads_an_attachments_name_and_text(chatkit, upstream, name, data):
    file = chatkit.upload(name, data, "application/octet-stream")

    thread = chatkit.start(prompt := script(words=1), attachments=[file["id"]])

    assert (thread.events[-1]["type"], upstream.asked(prompt)) == ("error", [])


@pytest.mark.parametrize("data", ["data:text/plain;base64,cGFzc3dvcmQ=", "data:,pass%77ord", "cGFzc3dvcmQ"])
def test_an_input_guardrail_reads_a_file_that_is_sent_inline(api, data):
    answer = api.complete([{"type": "file", "file": {"file_data": data}}])

    assert answer.json()["error"]["code"] == "guardrail_tripped"


def test_the_hook_for_a_models_citations_is_told_who_the_person_is(visitor):
    cited = {"type": "url_citation", "url": "https://own.test/", "title": "T", "end_index": 3}

    thread = visitor("alan").start(script(deltas=["One", {"annotations": [cited]}]))

    assert thread.items[-1]["content"][0]["annotations"][0]["source"]["url"] == "https://own.test/alan"
