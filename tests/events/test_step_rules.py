import json
from itertools import count
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minutebook_events.agenda import Action, Agenda, OfferedTool, with_distinct_names
from minutebook_events.chat.commands import (
    AddMessages,
    CancelReply,
    EndCall,
    EndCheck,
    EndCompletion,
    GiveInput,
    HideChat,
    MessageDraft,
    RequestAside,
)
from minutebook_events.chat.decide import decide
from minutebook_events.chat.events import ReplyEnded
from minutebook_events.chat.evolve import evolve
from minutebook_events.chat.guardrail_question import trip_reason_in
from minutebook_events.chat.guardrail_texts import guardrail_texts
from minutebook_events.chat.guardrails import words_to_check
from minutebook_events.chat.metadata import TitleChat
from minutebook_events.chat.prompt import prompt
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Refusal
from minutebook_events.options import Options
from minutebook_events.parts import Text, ToolCall, ToolResult, Widget, has_valid_arguments
from minutebook_events.progress import CompletionClosed, TextDelta, ToolCallDelta
from minutebook_events.questions import ASK_USER, questions_in
from minutebook_events.tool_progress import PartShown, ToolClosed
from minutebook_events.tool_run import ToolRun
from tests.events.test_chat_rules import NOW, OWNER, after, request, say, shown

TOOLS = (
    OfferedTool(id="run", name="run"),
    OfferedTool(id="risky", name="risky", needs_approval=True),
    OfferedTool(id="theirs", name="theirs", runs_on="client"),
    ASK_USER,
)
WITH_TOOLS, GUARDED = Agenda(tools=TOOLS, max_rounds=2), Agenda(input_guardrails=("g",), output_guardrails=("g",))
QUESTION = '{"question": "Why?"}'


def says(step_id, text="", *calls, reason="stop", reply="r"):
    made = [ToolCallDelta(index=n, id=f"c{n}", name=name, arguments=text) for n, (name, text) in enumerate(calls)]
    return EndCompletion(
        reply, step_id, CompletionRun([TextDelta(text=text), *made, CompletionClosed(at=NOW, reason=reason)])
    )


def returns(step_id, text, ending="done", *, parts=(), then_answer=False, reply="r"):
    closed = ToolClosed(at=NOW, ending=ending, content=(Text(text=text),), then_answer=then_answer)
    return EndCall(reply, step_id, ToolRun([*(PartShown(part=part) for part in parts), closed]))


def text_to_check(chat, reply_id):
    """As a guardrail reads it, for the reply's last check, in a chat that was never edited."""
    return guardrail_texts(words_to_check(chat, reply_id, chat.reply(reply_id).checks[-1], {}))[-1]


def names(events):
    return [type(event).__name__ for event in events]


def test_the_next_completion_waits_for_the_last_call_and_has_the_results_in_the_order_of_the_calls():
    calling = say("q"), request("r", agenda=WITH_TOOLS), says("r-1", "", ("run", "{}"), ("run", ""))
    second, first = returns("r-1_c2", "two"), returns("r-1_c1", "one")

    assert names(decide(second, after(*calling), OWNER)) == ["ToolCallEnded"]
    assert names(decide(first, after(*calling, second), OWNER)) == ["ToolCallEnded", "CompletionRequested"]
    chat = after(*calling, second, first)
    results = prompt(chat, "r", chat.reply("r").running)[0][-1].parts
    assert [result.content[0].text for result in results] == ["one", "two"]


def test_the_caller_s_own_result_goes_ahead_of_what_the_round_s_tools_showed():
    asked = request("r", agenda=WITH_TOOLS, options=Options(tools=({"name": "own"},)))
    calling = says("r-1", "", ("run", "{}"), ("own", "{}")), returns("r-1_c1", "", parts=[Text(text="shown")])
    result = AddMessages({"m": MessageDraft("tool", (ToolResult(call_id="c1", content=()),))})
    chat = after(say("q"), asked, *calling, result, request("r2"))
    roles = [message.role for message in prompt(chat, "r2", chat.reply("r2").running)[0]]
    assert roles == ["user", "assistant", "tool", "tool", "user"]


def test_a_client_s_result_is_cut_to_size():
    waiting = say("q"), request("r", agenda=WITH_TOOLS), says("r-1", "", ("theirs", "{}"))
    (told,) = after(*waiting, GiveInput("r", "r-1_c1", result="x" * 40_000)).messages["r"].parts[-1].content
    assert told.text == "x" * 32_000 + "\n[The result was cut off at 32000 characters.]"


def test_a_forced_call_is_forced_once():
    asked = request("r", agenda=WITH_TOOLS, options=Options(tool_choice="required"))
    chat = after(say("q"), asked, says("r-1", "", ("run", "{}")), returns("r-1_c1", ""))
    assert chat.reply("r").running.options.tool_choice is None


@pytest.mark.parametrize("last_words", [["Two."], ["", "Two."]])
def test_a_model_past_its_rounds_is_asked_again_only_if_it_said_nothing(last_words):
    first = says("r-1", "", ("run", "{}")), returns("r-1_c1", "")
    asked = request("r", agenda=Agenda(tools=TOOLS, max_rounds=1))
    answers = (says(f"r-1_{number}", text) for number, text in enumerate(last_words, 1))
    reply = after(say("q"), asked, *first, *answers).reply("r")
    assert (reply.status, len(reply.completions)) == ("finished", 1 + len(last_words))


def test_calls_past_the_limit_of_a_round_are_errors():
    chat = after(say("q"), request("r", agenda=WITH_TOOLS), says("r-1", "", *[("run", "{}")] * 66))
    assert [call.status for call in chat.reply("r").calls] == ["running"] * 64 + ["failed"] * 2


def test_a_new_question_ends_a_reply_that_waits():
    waiting = say("q"), request("r", agenda=WITH_TOOLS), says("r-1", "Hm.", ("risky", "{}"))
    chat = after(*waiting, say("q2"), request("r2"))
    assert (chat.reply("r").status, shown(chat, "r2")) == ("cancelled", ["q", "Hm.", "q2"])


def test_a_blocked_request_leaves_later_prompts_but_its_system_message_stays_and_is_checked_again():
    orders = AddMessages({"s": MessageDraft("system", (Text(text="orders"),))})
    blocked = orders, say("bad"), request("r", agenda=GUARDED), EndCheck("r", "r-1_input", NOW, "g")
    chat = after(*blocked, say("good"), request("r2", agenda=GUARDED))
    assert (shown(chat, "r2"), text_to_check(chat, "r2")) == (["orders", "good"], "orders\ngood")


def test_a_request_that_is_blocked_after_the_next_was_made_stays_in_that_ones_prompt_and_in_its_check():
    both = say("bad"), request("r", agenda=GUARDED), say("good"), request("r2", agenda=GUARDED)
    for chat in (after(*both), after(*both, EndCheck("r", "r-1_input", NOW, "g"))):
        assert (shown(chat, "r2"), text_to_check(chat, "r2")) == (["bad", "good"], "bad\ngood")


def test_input_whose_check_was_cancelled_is_checked_with_the_next():
    cancelled = say("bad"), request("r", agenda=GUARDED), CancelReply("r"), EndCheck("r", "r-1_input", NOW)
    assert text_to_check(after(*cancelled, say("q"), request("r2", agenda=GUARDED)), "r2") == "bad\nq"


def passed(reply_id, **more):
    return request(reply_id, agenda=Agenda(input_guardrails=("g",), **more)), EndCheck(
        reply_id, f"{reply_id}-1_input", NOW
    )


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("theirs", {"result": "bad"}),
        ("ask_user", {"answers": {"q1": ["bad"]}}),
        ("risky", {"approval": False, "reason": "bad"}),
    ],
)
def test_what_a_waiting_reply_is_given_is_checked_before_the_model_reads_it(name, given):
    asking = say("q"), *passed("r", tools=TOOLS), says("r-1", "", (name, QUESTION)), GiveInput("r", "r-1_c1", **given)
    (step,) = (chat := after(*asking)).reply("r").steps
    assert (step.kind, text_to_check(chat, "r")[-3:]) == ("check", "bad")
    assert after(*asking, EndCheck("r", step.id, NOW, "g")).reply("r").status == "failed"
    assert [each.kind for each in after(*asking, EndCheck("r", step.id, NOW)).reply("r").steps] == ["completion"]


def test_an_action_s_payload_is_checked_before_the_model_answers():
    action = request("r", agenda=GUARDED, action=Action(type="form", payload={"name": "bad"}))
    chat = after(say("q"), action, returns("r-1", "", then_answer=True))
    assert ([step.kind for step in chat.reply("r").steps], text_to_check(chat, "r")) == (["check"], "q\nbad")


def test_an_output_check_reads_arguments_and_widgets_as_the_user_would_and_not_results():
    card = Widget(id="w", tree={"children": [{"value": "on the card"}]})
    asked = request("r", agenda=Agenda(tools=TOOLS, output_guardrails=("g",)))
    calling = asked, says("r-1", "said", ("run", arguments := json.dumps({"to": "José"})))
    chat = after(say("q"), *calling, returns("r-1_c1", "result", parts=[card]), says("r-1_1", "."))
    assert text_to_check(chat, "r") == f"said\n.\nrun\n{arguments}\nJosé\non the card"


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        *((text, True) for text in ("No.", '{"answer": "no"}', '```json\n{"answer":"No"}\n```', "no, it is not")),
        *((text, False) for text in ("Yes", "", "Not sure", "No idea", "I have no opinion", "No, wait, yes")),
    ],
)
def test_only_a_plain_no_from_a_model_lets_a_text_pass(answer, passes):
    assert (trip_reason_in(answer) is None) == passes


def test_a_generated_title_never_replaces_a_person_s():
    answered = say("q"), request("r", agenda=Agenda(chores=("title",))), says("r-1", "a")
    written = says("r-1_title", '{"title": " Two\\n words "}')
    assert after(*answered, written).title == "Two words"
    assert after(*answered, TitleChat("Mine"), written).title == "Mine"
    assert after(*answered, says("r-1_title", "I cannot.")).title == "q"


def test_two_servers_tools_of_one_name_are_told_apart():
    first, second = OfferedTool(id="a", name="find"), OfferedTool(id="b", name="find")
    distinct = with_distinct_names([first, second, second])
    assert [(tool.id, tool.name, tool.own_name) for tool in distinct] == [
        ("a", "find", "find"),
        ("b", "find_2", "find"),
    ]


leaves = st.sampled_from([None, True, 7, "", "Why?", [], {}, ["A", 2, None, {"label": "B"}, []]])
objects = st.dictionaries(st.sampled_from(["question", "questions", "options", "multiple", "id"]), leaves)


@given(objects | st.fixed_dictionaries({"questions": st.lists(objects | leaves, max_size=3)}))
def test_any_arguments_are_questions_or_a_value_error(arguments):
    try:
        questions = questions_in(arguments)
    except ValueError:
        return
    assert [each.id for each in questions] == [f"q{number + 1}" for number in range(len(questions))] != []


agendas = st.builds(
    Agenda,
    tools=st.sampled_from([TOOLS, TOOLS, TOOLS[:1]]),
    max_rounds=st.integers(1, 3),
    input_guardrails=st.sampled_from([(), ("g",)]),
    output_guardrails=st.sampled_from([(), ("g",)]),
    chores=st.sampled_from([(), ("title", "follow_ups")]),
)
calls = st.tuples(st.sampled_from([*(tool.name for tool in TOOLS), "absent"]), st.sampled_from([QUESTION] * 4 + ["{"]))


def an_ending(random, reply_id, reply, made):
    """For any one step that is under way or waiting."""
    step, words = random.choice([*reply.steps, *reply.waiting]), f"<{reply_id}>"
    if getattr(step, "awaits", None):
        given = {"approval": random.random() < 0.7, "result": words, "answers": {"q1": [words]}}
        return GiveInput(reply_id, step.id, **{step.awaits: given[step.awaits]})
    if step.kind == "check":
        return EndCheck(reply_id, step.id, NOW, random.choice([None, None, None, "g"]), words)
    if step.kind == "call":
        ending, parts = (
            random.choice(["done", "done", "unknown", "cancelled"]),
            [Text(text=words)] * random.randint(0, 1),
        )
        return returns(step.id, words, ending, parts=parts, then_answer=random.random() < 0.7, reply=reply_id)
    reason = random.choice(["tool_calls"] * 6 + ["stop", "length", "cancelled", "error"])
    return says(step.id, words, *random.choice(made), reason=reason, reply=reply_id)


def a_life(random, agendas, made):
    """Each chat and the events that led to it, as steps end in any order among cancels, repeats and new turns."""
    chat, agendas, sent = after(say("q")), list(agendas), []
    for number in count():
        if not (chat.active or agendas):
            return
        assert number < 2000
        reply_id, roll = random.choice(chat.active or [None]), random.random()
        if agendas and (reply_id is None or roll < 0.05):
            action = random.choice([None, None, None, Action(type="click")])
            purpose = random.choice(["answer"] * 4 + ["summary_then_answer"])
            command = request(f"r{len(agendas)}", agenda=agendas.pop(), action=action, purpose=purpose)
        elif roll < 0.1:
            command = random.choice([CancelReply(reply_id)] * 9 + [HideChat()])
        elif roll < 0.2 and sent:
            command = random.choice(sent)
        elif roll < 0.3 and (askers := [step for step in chat.reply(reply_id).steps if step.kind != "completion"]):
            command = RequestAside(reply_id, askers[0].id, f"aside{number}", "model", f"<{reply_id}>", Options(), 1)
        else:
            command = an_ending(random, reply_id, chat.reply(reply_id), made)
        try:
            events = decide(command, chat, OWNER)
        except Refusal:
            continue
        sent.append(command)
        yield (chat := evolve(chat, events, NOW)), events


lives = given(
    st.integers().map(Random),
    st.lists(agendas, min_size=2, max_size=3),
    st.lists(st.lists(calls, max_size=3), min_size=1),
)


@lives
@settings(max_examples=60)
def test_every_reply_ends_exactly_once_and_is_never_left_with_nothing_to_wait_for(random, agendas, made):
    ends = []
    for chat, events in a_life(random, agendas, made):
        ends += [event.reply_id for event in events if isinstance(event, ReplyEnded)]
        for message in (message for message in chat.messages.values() if message.reply):
            reply = message.reply
            assert bool(reply.steps or reply.waiting) == (message.id in chat.active)
            assert not (chat.hidden and reply.waiting)
            assert len(reply.completions) <= reply.agenda.max_rounds + 3
            if reply.status != "active":
                assert all(step.kind != "call" for step in reply.steps) and not (reply.waiting or reply.running)
                assert (
                    not (message.parts and reply.agenda.output_guardrails) or reply.check("output").verdict == "passed"
                )
            if reply.retraction:
                assert f"<{message.id}>" not in chat.model_dump_json()
    assert sorted(ends) == sorted(id for id, message in chat.messages.items() if message.reply)


@lives
@settings(max_examples=60)
def test_a_prompt_has_each_call_s_result_right_after_it_and_never_changes(random, agendas, made):
    prompts = {}
    for chat, _ in a_life(random, agendas, made):
        for reply_id in chat.active:
            if completion := chat.reply(reply_id).running:
                messages = [(each.role, each.parts) for each in prompt(chat, reply_id, completion)[0]]
                assert prompts.setdefault(completion.id, messages) == messages
    for messages in prompts.values():
        asked = []
        for role, parts in [*messages, ("user", ())]:
            assert [part.call_id for part in parts if isinstance(part, ToolResult)] == asked
            assert (role == "tool") == bool(asked) and all(map(has_valid_arguments, parts))
            asked = [part.id for part in parts if isinstance(part, ToolCall)]
