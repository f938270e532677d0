from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_events.chat.commands import (
    AddMessages,
    AnnotateChat,
    CancelReply,
    CreateChat,
    EndCompletion,
    HideReply,
    MessageDraft,
    OmitMessage,
    ParentPlace,
    RequestReply,
)
from minutebook_events.chat.decide import decide
from minutebook_events.chat.events import CancelRequested, ReplyEnded
from minutebook_events.chat.evolve import changed_messages, evolve
from minutebook_events.chat.prompt import prompt
from minutebook_events.completion_run import CompletionRun
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.options import Options
from minutebook_events.parts import Text, text_of
from minutebook_events.progress import CompletionClosed, TextDelta

NOW = datetime(2026, 1, 1, tzinfo=UTC)
OWNER, STRANGER = Actor(kind="account", id="owner"), Actor(kind="account", id="stranger")
CREATE = CreateChat("chat", door="native")


def say(id, parent=ParentPlace.HEAD):
    return AddMessages({id: MessageDraft("user", (Text(text=id),))}, parent)


def request(id, parent=ParentPlace.HEAD, **more):
    return RequestReply(id, f"{id}-1", "model", more.pop("options", Options()), seed=5, parent=parent, **more)


def end(id, reason="stop", step=""):
    return EndCompletion(
        id, f"{id}-1{step}", CompletionRun([TextDelta(text=id), CompletionClosed(at=NOW, reason=reason)])
    )


def after(*commands):
    chat = None
    for command in (CREATE, *commands):
        chat = evolve(chat, decide(command, chat, OWNER), NOW)
    return chat


def shown(chat, reply_id):
    return [text_of(message.parts) for message in prompt(chat, reply_id, chat.reply(reply_id).completions[-1])[0]]


def test_a_cancel_is_recorded_once_and_not_after_the_end():
    running = after(say("q"), request("r"))

    assert decide(CancelReply("r"), running, OWNER) == [CancelRequested(reply_id="r", reason="asked")]
    assert decide(CancelReply("r"), after(say("q"), request("r"), CancelReply("r")), OWNER) == []
    assert decide(CancelReply("r"), after(say("q"), request("r"), end("r")), OWNER) == []


@pytest.mark.parametrize(
    ("reason", "status"),
    [("stop", "finished"), ("length", "finished"), ("cancelled", "cancelled"), ("error", "failed")],
)
def test_the_close_decides_how_a_reply_ends_even_after_a_cancel(reason, status):
    chat = after(say("q"), request("r"), CancelReply("r"), end("r", reason))

    assert (chat.reply("r").status, text_of(chat.messages["r"].parts), chat.active) == (status, "r", ())


def test_a_run_that_is_not_closed_ends_nothing():
    assert decide(EndCompletion("r", "r-1", CompletionRun()), after(say("q"), request("r")), OWNER) == []


def test_a_prompt_does_not_change_when_an_earlier_reply_ends():
    before = after(say("q1"), request("r1"), say("q2"), request("r2"))
    later = after(say("q1"), request("r1"), say("q2"), request("r2"), end("r1"), end("r2"), say("q3"), request("r3"))

    assert shown(before, "r2") == shown(later, "r2") == ["q1", "q2"]
    assert shown(later, "r3") == ["q1", "r1", "q2", "r2", "q3"]


def test_a_cancel_between_a_summary_and_its_answer_ends_the_reply():
    asked = say("q"), request("r", purpose="summary_then_answer")

    assert after(*asked, end("r")).reply("r").running.purpose == "answer"
    assert after(*asked, CancelReply("r"), end("r")).reply("r").status == "cancelled"


def test_a_summary_with_no_text_is_a_failure():
    empty = EndCompletion("r", "r-1", CompletionRun([CompletionClosed(at=NOW, reason="length")]))

    assert after(say("q"), request("r", purpose="summary_then_answer"), empty).reply("r").status == "failed"


def test_a_clients_seed_wins_over_the_drawn_one():
    chat = after(say("q"), request("drawn"), request("given", options=Options(seed=0)))

    assert [chat.reply(id).completions[0].seed for id in ("drawn", "given")] == [5, 0]


@pytest.mark.parametrize(
    ("history", "command", "code"),
    [
        ([], request("r"), "invalid_request"),
        ([], say("q", parent="absent"), "not_found"),
        ([say("q")], CancelReply("q"), "not_found"),
        ([say("q"), request("r", fingerprint="a")], request("r", fingerprint="b"), "idempotency_key_reused"),
        ([say("q")], AddMessages({"q": MessageDraft("user", ())}), "idempotency_key_reused"),
    ],
)
def test_what_cannot_be_is_refused(history, command, code):
    with pytest.raises(Refusal) as refusal:
        decide(command, after(*history), OWNER)

    assert refusal.value.problem.code == code


message_ids, reply_ids = st.sampled_from("abc"), st.sampled_from("xyz")
parents = st.one_of(st.sampled_from([*ParentPlace, None]), message_ids, reply_ids)
commands = st.one_of(
    st.just(CREATE),
    st.builds(say, message_ids, parents),
    st.builds(request, reply_ids, parents, purpose=st.sampled_from(["answer", "summary", "summary_then_answer"])),
    st.builds(OmitMessage, message_ids | reply_ids, st.sampled_from([None, 0, 1])),
    st.builds(HideReply, reply_ids),
    st.builds(AnnotateChat, st.dictionaries(message_ids, st.booleans())),
    st.builds(CancelReply, reply_ids),
    st.builds(end, reply_ids, st.sampled_from(["stop", "cancelled", "error"]), st.sampled_from(["", "_answer"])),
)


def steps(history):
    """Each accepted command, with the chat before it and its events."""
    chat = after(say("a"))
    for command in history:
        try:
            events = decide(command, chat, OWNER)
        except Refusal:
            continue
        yield command, chat, events
        chat = evolve(chat, events, NOW)


@given(st.lists(commands, min_size=10, max_size=40))
def test_any_history_gives_a_tree_whose_replies_end_at_most_once(history):
    ends = []
    for _, before, events in steps(history):
        chat = evolve(before, events, NOW)
        ends += [event.reply_id for event in events if isinstance(event, ReplyEnded)]
        replies = {id: message.reply for id, message in chat.messages.items() if message.reply}

        assert all(chat.path(id)[0].parent_id is None for id in chat.messages)
        assert sorted(ends) == sorted(id for id, reply in replies.items() if reply.status != "active")
        assert set(chat.active) == {id for id, reply in replies.items() if reply.running} == set(replies) - set(ends)


@given(st.lists(commands, min_size=10, max_size=40))
def test_any_command_acts_once_and_never_for_a_stranger(history):
    for command, before, events in steps(history):
        assert decide(command, evolve(before, events, NOW), OWNER) == []
        with pytest.raises(Refusal, match="no such chat"):
            decide(command, before, STRANGER)


@given(st.lists(commands, min_size=10, max_size=40))
def test_evolve_changes_nothing_in_place_and_needs_only_the_named_messages(history):
    for _, before, events in steps(history):
        copy, named = before.model_copy(deep=True), {id for event in events for id in changed_messages(event)}
        few = before.model_copy(update={"messages": {id: m for id, m in before.messages.items() if id in named}})

        whole, partial = evolve(before, events, NOW), evolve(few, events, NOW)

        assert before == copy
        assert whole == partial.model_copy(update={"messages": before.messages | partial.messages})


@given(st.lists(commands, min_size=10, max_size=40))
def test_nothing_that_happens_later_changes_a_prompt(history):
    prompts = {}
    for _, before, events in steps(history):
        chat = evolve(before, events, NOW)
        for message in chat.messages.values():
            for completion in message.reply.completions if message.reply else ():
                said = [(each.role, each.parts) for each in prompt(chat, message.id, completion)[0]]
                assert prompts.setdefault(completion.id, said) == said
