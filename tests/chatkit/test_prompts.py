"""From stored parts to what a model reads."""

import json
from datetime import UTC, datetime

import pytest

from minutebook_events.chat.parts_as_text import with_parts_as_text
from minutebook_events.chat.prompt import prompt
from minutebook_events.chat.state import Message
from minutebook_events.parts import HiddenContext, Image, Mention, Quote, Task, Text, Widget, Workflow
from minutebook_events.plain_text import text_in
from minutebook_events.progress import TextDelta
from minutebook_formats.conversation import chat_messages
from tests.chatkit.simulation import Simulation, calls

HI = Text(text="Hi")


def read(*messages):
    now = datetime.now(UTC)
    path = [Message(id=f"m{n}", role=role, parts=parts, created_at=now) for n, (role, *parts) in enumerate(messages)]
    return [(turn["role"], turn["content"]) for turn in chat_messages(with_parts_as_text(path))]


def test_messages_keep_their_order_and_an_assistants_keeps_its_parts():
    pieces = [{"type": "text", "text": "Hi"}] * 2

    assert read(("user", HI), ("assistant", HI, HI)) == [("user", "Hi"), ("assistant", pieces)]


def test_a_quote_follows_its_message_only_while_that_is_the_last():
    asked = ("user", HI, Quote(text="the passage"))

    said, (role, quote) = read(asked)

    assert (said, role, "<quote>\nthe passage\n</quote>" in quote) == (("user", "Hi"), "user", True)
    assert "the passage" not in str(read(asked, ("assistant", HI), ("user", HI)))


def test_tags_are_inline_and_then_described_once_in_one_message():
    ada, plan = Mention(id="1", text="Ada", resolved="An engineer."), Mention(id="2", text="Plan", data={"pages": 3})

    said, (role, context) = read(("user", Text(text="Ask "), ada, Text(text=" about "), plan, ada))

    assert (said, role) == (("user", "Ask @Ada about @Plan@Ada"), "user")
    assert (context.count("@Ada\nAn engineer."), context.count('@Plan\n{"pages": 3}')) == (1, 1)


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (Widget(id="w1", tree={"type": "Card"}), 'shown the widget w1: {"type": "Card"}'),
        (HiddenContext(content="a note"), "has not seen:\n<hidden_context>\na note\n</hidden_context>"),
        (HiddenContext(content={"é": [1]}), '<hidden_context>\n{"é": [1]}\n</hidden_context>'),
        (HiddenContext(content="</hidden_context>"), "\n<\\/hidden_context>\n</hidden_context>"),
        (Workflow(id="f", tasks=(Task(title="Read it"),)), "were performed:\n- Read it"),
    ],
)
def test_added_context_is_a_message_of_the_users_role(part, words):
    answer, (role, content) = read(("assistant", HI, part))

    assert (answer, role, content.endswith(words)) == (("assistant", "Hi"), "user", True)


def test_a_generated_image_is_a_note_and_the_image_or_with_no_image_nothing():
    ((role, (note, image)),) = read(("assistant", Image(id="i", url="data:,")))

    assert (role, "generated" in note["text"], image["image_url"]) == ("user", True, {"url": "data:,"})
    assert read(("assistant", Image(id="i", url=""))) == []


def test_a_pending_call_is_in_no_prompt():
    thread = Simulation().each(TextDelta(text="One moment."), *calls("client")).end()
    thread.ask()

    messages, _ = prompt(thread.chat, thread.reply_id, thread.reply.running)

    assert [turn["content"] for turn in chat_messages(messages)] == ["Well?", "One moment.", "Well?"]
    assert "tool_calls" not in json.dumps(chat_messages(messages))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_text_is_read_in_any_usual_encoding(encoding):
    assert text_in("Café, “two”\r\n".encode(encoding), "text/plain") == "Café, “two”\r\n"


def test_the_bytes_decide_what_is_text():
    assert text_in(b"a,b\n", "application/vnd.ms-excel") == "a,b\n"
    assert text_in("Привет".encode("koi8-r"), "text/plain; charset=koi8-r") == "Привет"
    assert text_in(b"a log with a stray \0 in it", "text/plain") == "a log with a stray  in it"
    assert text_in(bytes(range(256)), "text/plain") is None
    assert text_in(b"plain", "text/plain; charset=hex") == "plain"
    assert text_in(b"%PDF-1.4\n", "text/plain") is text_in(b"PK\x03\x04\x00\xff", "application/zip") is None
