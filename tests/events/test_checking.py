"""What guardrails are given, held against what the model is sent."""

import json
import re
from contextlib import suppress
from itertools import count
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minutebook_events.agenda import Action, Agenda, OfferedTool
from minutebook_events.chat.commands import AddMessages, CancelReply, EndCheck, GiveInput, MessageDraft, OmitMessage
from minutebook_events.chat.decide import decide
from minutebook_events.chat.evolve import evolve
from minutebook_events.chat.guardrail_texts import guardrail_texts
from minutebook_events.chat.guardrails import revisions_to_load, words_to_check
from minutebook_events.chat.message_edits import DeleteMessage, EditMessage
from minutebook_events.chat.prompt import prompt
from minutebook_events.chat.redaction import Redaction
from minutebook_events.errors import Refusal
from minutebook_events.options import Options, OutputFormat
from minutebook_events.parts import (
    HiddenContext,
    Mention,
    Quote,
    Reasoning,
    Summary,
    Text,
    ToolCall,
    ToolResult,
    Widget,
)
from minutebook_formats.conversation import chat_messages
from tests.events.test_chat_rules import CREATE, NOW, OWNER, request, say
from tests.events.test_step_rules import GUARDED, QUESTION, TOOLS, passed, returns, says


class Life:
    """A chat, and what it was after each of its events."""

    def __init__(self, *commands):
        self.chat, self.past = None, {}
        self.do(CREATE, *commands)

    def do(self, *commands):
        for command in commands:
            for event in decide(command, self.chat, OWNER):
                self.chat = evolve(self.chat, [event], NOW)
                self.past[self.chat.revision] = self.chat
        return self

    def checked(self, reply_id):
        check = self.chat.reply(reply_id).checks[-1]
        past = {revision: self.past[revision] for revision in revisions_to_load(self.chat, reply_id, check)}
        return guardrail_texts(words_to_check(self.chat, reply_id, check, past))


def test_an_edit_to_what_has_passed_is_checked_with_the_next_request_and_only_then():
    life = Life(say("q"), *passed("r"), says("r-1", "a"), say("q2"), *passed("r2"), says("r2-1", "b", reply="r2"))
    life.do(EditMessage("q", "bad"), EditMessage("r2", "worse"), say("q3"), *passed("r3"))
    assert life.checked("r3") == ["bad\nworse\nq3"]
    assert life.do(says("r3-1", "c", reply="r3"), say("q4"), *passed("r4")).checked("r4") == ["q4"]


def test_an_edit_after_the_request_hides_nothing_from_its_check():
    assert Life(say("bad"), request("r", agenda=GUARDED), EditMessage("bad", "good")).checked("r") == ["bad"]


def test_a_blocked_message_is_checked_again_once_its_reply_is_deleted():
    life = Life(say("bad"), request("r", agenda=GUARDED), EndCheck("r", "r-1_input", NOW, "g"))
    life.do(say("q2"), *passed("r2"), says("r2-1", "b", reply="r2"), DeleteMessage("r"), say("q3"), *passed("r3"))
    assert life.checked("r3")[0] == "bad\nq3"


def test_a_message_that_follows_one_with_no_answer_is_read_alone_and_then_joined_to_it():
    life = Life(say("b"), *passed("r"), says("r-1"), OmitMessage("r"), say("ad"), *passed("r2"))
    assert life.checked("r2")[:2] == ["ad", "bad"]


def test_words_that_an_omission_joins_are_checked():
    split = AddMessages({"q": MessageDraft("user", tuple(Text(text=piece) for piece in ("b", "-", "ad")))})
    life = Life(split, *passed("r"), says("r-1", "a"), OmitMessage("q", 1), say("q2"), *passed("r2"))
    assert "bad\nq2" in life.checked("r2")


def test_what_an_action_leaves_for_later_prompts_is_checked_as_it_ends_even_after_a_cancel():
    life = Life(say("q"), request("r", agenda=GUARDED, action=Action(type="form")))
    life.do(returns("r-1", "", parts=[HiddenContext(content="bad")]), CancelReply("r"))
    (step,) = life.chat.reply("r").steps
    assert (step.kind, step.doomed, "bad" in life.checked("r")[0]) == ("check", False, True)
    assert life.do(EndCheck("r", step.id, NOW, "g")).chat.messages["r"].parts == ()


def test_a_chat_goes_on_when_a_reply_with_an_omitted_part_is_retracted_and_then_edited():
    life = Life(say("q"), *passed("r", tools=TOOLS), says("r-1", "a", ("run", "{}")), OmitMessage("r", 1))
    life.do(returns("r-1_c1", "bad"), EndCheck("r", "r-1_input1", NOW, "g"), EditMessage("r", "mine"))
    assert life.do(say("q2"), *passed("r2")).checked("r2") == ["mine\nq2"]


def test_output_is_read_with_its_prefill():
    prefill = AddMessages({"p": MessageDraft("assistant", (Text(text="b"),))})
    asked = request("r", agenda=Agenda(output_guardrails=("g",)), options=Options(continue_last=True))
    assert Life(say("q"), prefill, asked, says("r-1", "ad")).checked("r")[0] == "bad"


@pytest.mark.parametrize(("tripped", "kept"), [(None, ("bad", ("bad",), ("bad",))), ("g", ("q", (), ()))])
def test_titles_tags_and_follow_ups_are_used_only_once_they_have_passed(tripped, kept):
    asked = request("r", agenda=Agenda(output_guardrails=("g",), chores=("title", "tags", "follow_ups")))
    life = Life(say("q"), asked, says("r-1", "a"), EndCheck("r", "r-1_output", NOW))
    answers = {"title": "bad", "tags": ["bad"], "follow_ups": ["bad"]}
    for chore, answer in answers.items():
        events = decide(ended := says(f"r-1_{chore}", json.dumps({chore: answer})), life.chat, OWNER)
        assert "bad" not in str(list(map(Redaction.for_chat(life.chat).of, events)))
        assert life.do(ended).checked("r") == ["bad"]
    assert (life.chat.title, life.chat.active) == (None, ("r",))
    chat = life.do(*(EndCheck("r", f"r-1_{chore}_output", NOW, tripped) for chore in answers)).chat
    assert (chat.title, chat.tags, chat.reply("r").follow_ups) == kept
    assert (chat.active, chat.reply("r").status, "bad" in chat.model_dump_json()) == ((), "finished", not tripped)


@given(st.text(min_size=1), st.integers(0, 5))
def test_any_text_is_read_through_json_of_any_depth(text, depth):
    word = written = re.sub(r"\\", "", text)
    for _ in range(depth):
        written = json.dumps([written])
    assert any(word in each for each in guardrail_texts([(written[:7], written[7:])]))


def test_a_plain_message_has_one_reading_which_is_itself():
    assert Life(say("Hello there"), request("r", agenda=GUARDED)).checked("r") == ["Hello there"]
    assert "two words" in guardrail_texts([("two", "words")])


def a_message(random, mark):
    parts = [
        Text(text=mark()),
        Reasoning(text=mark()),
        Quote(text=mark()),
        Mention(id="m", text=mark(), data={mark(): mark()}),
        ToolCall(id=mark(), name=mark(), arguments=json.dumps({mark(): mark()})),
        ToolResult(call_id=mark(), content=(Text(text=mark()),)),
        Widget(id=mark(), tree={mark(): mark()}),
        HiddenContext(content=[mark()]),
        Summary(text=mark()),
    ]
    role = random.choice(["user", "user", "system", "developer", "assistant", "tool"])
    return AddMessages({mark(): MessageDraft(role, tuple(random.sample(parts, random.randint(1, 4))), mark())})


def a_request(random, mark):
    options = Options(
        instructions=mark(),
        forget_reasoning=random.random() < 0.5,
        tools=({"name": mark(), "description": mark(), "parameters": {mark(): [mark()]}},),
        output_format=OutputFormat(name=mark(), description=mark(), json_schema={mark(): mark()}),
        template_arguments={mark(): mark()},
        extra_body={"documents": [mark()]},
    )
    tools = (*TOOLS, OfferedTool(id="x", name=mark(), description=mark()))
    agenda = Agenda(tools=tools, max_rounds=3, input_guardrails=("g",))
    purpose, action = (
        random.choice(["answer"] * 3 + ["summary_then_answer"]),
        random.choice([None] * 4 + [Action(type="a")]),
    )
    return request(f"r{random.random()}", options=options, agenda=agenda, purpose=purpose, action=action)


def a_change(random, chat, mark):
    id = random.choice(list(chat.messages) or ["none"])
    return random.choice([EditMessage(id, mark()), DeleteMessage(id), OmitMessage(id, random.choice([None, 0, 1]))])


def marks_in(value):
    return set(re.findall(r"~\d+~", str(value)))


@given(st.integers().map(Random))
@settings(max_examples=40)
def test_no_word_reaches_a_model_that_no_check_has_passed(random):
    """Each string but the model's own is a new mark."""
    life, cleared, numbers = Life(say("q")), set(), count()

    def mark():
        return f"~{next(numbers)}~"

    def next_step(reply_id, reply):
        step = random.choice([*reply.steps, *reply.waiting])
        if awaits := getattr(step, "awaits", None):
            given = {"approval": False, "result": mark(), "answers": {"q1": [mark()]}}
            return GiveInput(reply_id, step.id, reason=mark(), **{awaits: given[awaits]})
        if step.kind == "call":
            parts = [HiddenContext(content=mark()), Text(text=mark())]
            return returns(step.id, mark(), parts=parts, then_answer=random.random() < 0.5, reply=reply_id)
        if step.kind == "check":
            tripped = random.choice([None] * 5 + ["g"])
            cleared.update(() if tripped or step.doomed else marks_in(life.checked(reply_id)[0]))
            return EndCheck(reply_id, step.id, NOW, tripped)
        completion = reply.running
        messages, options = prompt(life.past[completion.revision], reply_id, completion)
        assert marks_in([chat_messages(messages), options.model_dump(exclude={"instructions"})]) <= cleared
        calls = [(tool.name, QUESTION) for tool in random.sample(TOOLS, random.randint(0, 2))]
        return says(step.id, "Said.", *calls, reply=reply_id)

    for _ in range(60):
        chat, roll = life.chat, random.random()
        if chat.active and roll < 0.8:
            reply_id = random.choice(chat.active)
            command = CancelReply(reply_id) if roll < 0.05 else next_step(reply_id, chat.reply(reply_id))
        else:
            command = random.choice([a_message(random, mark), a_request(random, mark), a_change(random, chat, mark)])
        with suppress(Refusal):
            life.do(command)
