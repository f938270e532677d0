from datetime import UTC, datetime

import pytest

from minutebook_events.chat.client_merge import ClientMessage, MergeMessages
from minutebook_events.chat.commands import AddMessages, CreateChat, MessageDraft, RequestReply
from minutebook_events.chat.decide import decide
from minutebook_events.chat.events import ReplyEnded
from minutebook_events.chat.evolve import evolve
from minutebook_events.chat.message_edits import AnnotateMessage, DeleteMessage, EditMessage, RateMessage
from minutebook_events.chat.prompt import history
from minutebook_events.envelope import Actor
from minutebook_events.options import Options
from minutebook_events.parts import Image, Text

OWNER, NOW = Actor(kind="account", id="owner"), datetime(2026, 1, 1, tzinfo=UTC)
IMAGE = Image(url="data:image/png;base64,")


def after(chat, *commands):
    for command in commands:
        chat = evolve(chat, decide(command, chat, OWNER), NOW)
    return chat


def said(*ids, parent=None, pending_on=None):
    return AddMessages({id: MessageDraft("user", (Text(text=id), IMAGE)) for id in ids}, parent, pending_on)


@pytest.fixture
def chat():
    return after(None, CreateChat("chat", "native"), said("a", "b", "c"))


def test_an_edit_replaces_the_text_and_keeps_the_other_parts(chat):
    edited = after(chat, EditMessage("b", "new"), EditMessage("b", "er", append=True))

    assert edited.messages["b"].parts == (Text(text="newer"), IMAGE)


@pytest.mark.parametrize(
    ("command", "changes_prompts"),
    [
        (EditMessage("b", "new"), True),
        (DeleteMessage("b"), True),
        (MergeMessages([ClientMessage("c", "a", "user", None)]), True),
        (MergeMessages([ClientMessage("c", "b", "assistant", None)]), True),
        (RateMessage("b", "positive"), False),
        (AnnotateMessage("b", {"key": None}), False),
    ],
)
def test_a_chat_knows_when_its_past_prompts_were_last_changed(chat, command, changes_prompts):
    changed = after(chat, command)

    assert changed.revision > chat.revision
    assert changed.edited_in == (changed.revision if changes_prompts else 0)


def test_deleting_the_head_turns_to_the_newest_branch_that_is_left(chat):
    chat = after(chat, said("x", "y", parent="a"))

    assert after(chat, DeleteMessage("x", with_children=True)).head == "c"
    assert after(chat, *map(DeleteMessage, "abcxy")).head is None


def test_a_message_that_was_pending_on_a_deleted_reply_stands(chat):
    chat = after(chat, said("q", parent="c", pending_on="r"), RequestReply("r", "cmpl", "model", Options(), 0))
    chat = evolve(chat, [ReplyEnded(reply_id="r", status="finished")], NOW)

    chat = after(chat, DeleteMessage("r"))

    assert [message.id for message in history(chat, chat.head, chat.revision)] == ["a", "b", "c", "q"]


def test_a_copy_may_turn_a_whole_line_round(chat):
    copies = [ClientMessage(id, parent_id, "user", None) for id, parent_id in [("a", "b"), ("b", "c"), ("c", None)]]

    assert [message.id for message in after(chat, MergeMessages(copies)).path("a")] == ["c", "b", "a"]
