"""The readers of other products' exports, against the chat's rules, with no server."""

import json
import random
from copy import deepcopy
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minutebook_events.chat.message_edits import EditMessage
from minutebook_events.chat.prompt import history, with_instructions_and_summary
from minutebook_events.errors import Refusal
from minutebook_events.folders import Folders
from minutebook_events.foreign_exports.conversation import EmptyChat, UnreadableChat, commands_of
from minutebook_events.foreign_exports.detect import conversation_in, parse_record
from minutebook_events.foreign_exports.pieces import NO_RESULT, AttachedFile
from minutebook_events.foreign_exports.update import update_commands
from minutebook_events.options import Options
from minutebook_events.parts import reasoning_of, text_of
from minutebook_formats.conversation import chat_messages
from minutebook_gateway.core.transfer.chat_files import ChatFiles
from minutebook_gateway.doors.openwebui.messages import editing
from minutebook_gateway.protocols.openwebui.export_record import checked_commands
from minutebook_gateway.protocols.openwebui.history import History
from tests.library import exports
from tests.library.exports import BREAD, DAY, KNOTS, TIDES, chatgpt, claude, librechat, node, posted, said
from tests.openwebui.support import document, message
from tests.openwebui.test_document import InMemoryChat

THOUGHT = (
    '<details type="reasoning" done="true">\n<summary>Thought</summary>\n&gt; 2 &lt; 3\n&gt; So.\n</details>\nYes.'
)
CALL = (
    '<details type="tool_calls" id="k" name="add" arguments="&quot;{\\&quot;a\\&quot;: 1}&quot;" '
    'result="&quot;2&quot;">\n<summary>Tool Executed</summary>\n</details>\n'
)
OUTPUT = [
    {"type": "reasoning", "content": [{"type": "output_text", "text": "2 < 3\nSo."}]},
    {"type": "message", "content": [{"type": "output_text", "text": "Yes."}]},
]
PHASES = [{"phase": "think", "content": "2 < 3\nSo."}, {"phase": "answer", "content": "Yes."}]


def planned(record, notes=None):
    notes = [] if notes is None else notes
    keep = ChatFiles(None, 20, notes).keep
    if conversation := conversation_in(record):
        return commands_of(conversation, "chat_1", keep, notes)
    return checked_commands(record, "chat_1", Folders(), keep, notes)


def chat_of(record, notes=None):
    return InMemoryChat(planned(record, notes)).chat


def kinds(each):
    return [part.type for part in each.parts]


def branch(chat):
    return [text_of(each.parts) for each in chat.path(chat.head)]


def turns(chat):
    return chat_messages(with_instructions_and_summary(history(chat, chat.head, chat.revision), Options()))


def test_chatgpts_steps_are_one_reply_beside_its_sibling():
    notes = []
    chat = chat_of(chatgpt(*TIDES, current="a", is_archived=True), notes)

    question, reply, other = chat.messages.values()
    assert branch(chat) == ["When is high tide?", "At six. ([Almanac](https://example.org/a))"]
    assert kinds(reply) == ["reasoning", *["tool_call", "tool_result"] * 2, "file", "text", "citation"]
    assert (reasoning_of(reply.parts), reply.extras["model"]) == ("Plan\n\nSum it.", "gpt-5")
    assert (reply.parts[1].arguments, text_of(reply.parts[2].content)) == ('{"input": "print(6)"}', "6")
    assert (reply.parts[3].name, reply.parts[3].arguments) == ("dalle_text2im", '{"prompt": "a wave"}')
    assert (other.parent_id, text_of(other.parts)) == (question.id, "At noon.")
    assert [each.created_at.timestamp() for each in (chat, question, reply, other)] == [
        DAY - 0.5,
        DAY + 2,
        DAY + 9,
        DAY + 2,
    ]
    assert (chat.title, chat.archived, chat.updated_at.timestamp()) == ("Tides", True, DAY + 100)
    assert chat.extras["imported_from"]["hidden_messages"] == [{"role": "user", "text": "Be brief."}]
    assert [note.example for note in notes] == ["pier.png", "tides.csv", "file_00ab"]


def test_claudes_newest_branch_is_the_current_one_and_its_flattened_text_is_not_repeated():
    chat = chat_of(BREAD)

    question, reply, other = chat.messages.values()
    assert branch(chat) == ["How long?", "One hour."]
    assert (question.parts[0].name, other.parent_id) == ("recipe.pdf.txt", question.id)
    assert kinds(reply) == ["reasoning", "tool_call", "tool_result", "text"]
    assert (reply.parts[1].id, text_of(reply.parts[2].content)) == (reply.parts[2].call_id, "An hour")
    assert chat.updated_at == datetime(2024, 3, 2, 9, tzinfo=UTC)


def test_claudes_older_export_is_one_line_of_texts():
    old = claude(said("q", ..., "human", text="Hi"), said("a", ..., "assistant", text="Hello"))

    assert branch(chat_of(old)) == ["Hi", "Hello"]


def test_librechat_reads_the_same_flat_or_nested():
    question, *replies = deepcopy(KNOTS["messages"])
    chat = chat_of(KNOTS)

    assert chat == chat_of(librechat(messagesTree=[question | {"children": replies}]))
    assert [(reasoning_of(each.parts), text_of(each.parts)) for each in chat.messages.values()] == [
        ("", "Which knot?"),
        ("Hm.", "A hitch."),
        ("A loop.", "A bowline."),
    ]
    assert turns(chat)[2] == {"role": "tool", "tool_call_id": "k", "content": "Bowline"}


def test_librechats_files_come_as_their_text_their_bytes_or_a_name_to_look_for():
    files = [
        {"filename": "knots.pdf", "filepath": "/uploads/u/f1__knots.pdf", "text": "A bowline holds."},
        {"filename": "rope.png", "filepath": "/images/u/f2__rope.png", "file_id": "f2", "type": "image/png"},
    ]
    content = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}]
    attachments = [{"type": "web_search"}, {"filename": "plot.csv", "text": "1,2"}]
    question = posted("q", None, "Which?", by_user=True, files=files, content=content, attachments=attachments)

    (turn,) = conversation_in(librechat(messages=[question])).turns

    assert [piece for piece in turn.pieces if isinstance(piece, AttachedFile)] == [
        AttachedFile("knots.pdf.txt", (), "text/plain; charset=utf-8", b"A bowline holds."),
        AttachedFile("rope.png", ("f2__rope.png", "f2"), "image/png"),
        AttachedFile("image", (), "image/png", b"ABC"),
        AttachedFile("plot.csv", (), "text/plain; charset=utf-8", b"1,2"),
    ]


@pytest.mark.parametrize("length", [3, 40, 1200])
def test_librechats_tree_may_be_of_any_depth(length):
    chat = chat_of(parse_record(exports.nested_text(length)))

    assert branch(chat) == [f'{n} "children": [{{' for n in range(length)]


def test_a_call_with_no_result_gets_one_and_a_result_with_no_call_gets_one():
    nodes = node("c", "root", "assistant", "x", recipient="bio"), node("o", "c", "tool", "Found", "file_search")

    assert [turn["content"] for turn in turns(chat_of(chatgpt(*nodes))) if turn["role"] == "tool"] == [
        NO_RESULT,
        "Found",
    ]


def test_chatgpts_search_results_answer_their_call():
    found = {"search_result_groups": [{"entries": [{"title": "T", "url": "https://example.org", "snippet": "S"}]}]}
    nodes = node("c", "root", "assistant", "x", recipient="web"), node("o", "c", "tool", "", "web.run", metadata=found)

    assert [turn["content"] for turn in turns(chat_of(chatgpt(*nodes)))] == ["", "T\nhttps://example.org\nS"]


def test_unknown_content_is_kept_and_counted_but_makes_no_chat_by_itself():
    odd, notes = node("a", "root", "assistant", {"content_type": "hologram", "beams": 3}), []

    chat = chat_of(chatgpt(odd, node("q", "a", "user", "Nice")), notes)

    assert (chat.path(chat.head)[0].parts[0].name, notes[0].example) == ("hologram.json", "hologram")
    with pytest.raises(UnreadableChat, match="hologram"):
        planned(chatgpt(odd))


@pytest.mark.parametrize(
    ("record", "error", "words"),
    [
        (chatgpt(TIDES[0]), EmptyChat, "ChatGPT with nothing"),
        (claude(), EmptyChat, "Claude with nothing"),
        (claude({"sender": "human", "body": "Hi"}), UnreadableChat, "none of its messages"),
        (librechat(messages=[{"isCreatedByUser": True, "body": "Hi"}]), UnreadableChat, "none of its messages"),
        ({"title": "x", "create_time": 1, "mapping": "gone"}, UnreadableChat, "none of its messages"),
        ({"messages": [{"role": "user", "parts": ["Hi"]}]}, UnreadableChat, "none of its messages"),
        ({"messages": ["Hi"]}, UnreadableChat, "none of its messages"),
        ({"version": 4, "history": [{"messages": []}], "folders": []}, Refusal, "Chatbot UI"),
        ({"conversations": [{"conversation": {}, "responses": []}]}, Refusal, "Grok"),
        ({"runSettings": {}, "chunkedPrompt": {}}, Refusal, "Google AI Studio"),
        ({"title": "x", "inserted_at": "", "mapping": {"1": {"message": {"fragments": []}}}}, Refusal, "DeepSeek"),
        ({"title": "A book", "pages": 3}, Refusal, 'keys "title", "pages"'),
        ({"messages": [{"sender": "me", "content": "Hi"}]}, Refusal, "other JSON"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(record, error, words):
    with pytest.raises(error, match=words):
        planned(record)


def test_a_later_export_adds_its_new_messages_and_undoes_no_edit():
    first = node("q", "root", "user", "One"), node("a", "q", "assistant", "Two")
    later, notes = planned(chatgpt(*first, node("r", "a", "user", "Three"))), []
    stored = InMemoryChat(planned(chatgpt(*first)))
    stored.run([EditMessage(stored.chat.head, "Edited")])

    stored.run(update_commands(stored.chat, later, notes))

    assert branch(stored.chat) == ["One", "Edited", "Three"]
    assert [note.example for note in notes] == ["Tides"]
    assert update_commands(stored.chat, later, []) == update_commands(stored.chat, planned(chatgpt(*first)), []) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"content": THOUGHT},
        {"content": THOUGHT.replace("&gt;", ">").replace("&lt;", "<")},
        {"content": THOUGHT, "output": OUTPUT},
        {"content": "Yes.", "output": OUTPUT},
        {"content": "", "output": OUTPUT},
        {"output": OUTPUT},
        {"content": "", "content_list": PHASES},
    ],
)
def test_open_webuis_reasoning_and_output_are_parts_on_import_and_on_save_and_read_back_as_sent(fields):
    reply = {"id": "a", "parentId": "q", "childrenIds": [], "role": "assistant"} | fields
    sent = document(message("q", None, "user", THOUGHT), reply)
    later = InMemoryChat.of(document(message("q", None, "user", THOUGHT), message("a", "q", "assistant", "")))
    later.save(sent)
    imported = chat_of({"chat": sent, "created_at": DAY})

    for chat in (imported, (saved := InMemoryChat.of(sent)).chat, later.chat):
        assert branch(chat) == [THOUGHT, "Yes."]
        assert reasoning_of(chat.messages[chat.head].parts) == "2 < 3\nSo."
    assert saved.read == later.read == sent
    assert saved.save(sent) == []
    assert imported.messages[imported.head].created_at.year < 2026


def test_open_webuis_markup_for_calls_is_read_and_markup_in_code_is_text():
    quoted = f"Like this:\n```html\n{THOUGHT}\n```"
    chat = InMemoryChat.of(document(message("a", None, "assistant", CALL + quoted))).chat

    call, result, text = chat.messages[chat.head].parts
    assert (call.name, call.arguments, text_of(result.content), text.text) == ("add", '{"a": 1}', "2", quoted)


@pytest.mark.parametrize("content", ["No.", THOUGHT.replace("Yes.", "No.")])
def test_an_edit_of_a_message_with_markup_reads_back_as_it_was_sent(content):
    stored = InMemoryChat.of(document(message("a", None, "assistant", THOUGHT, output=OUTPUT)))

    stored.run([editing(History(stored.chat), "a", content)])

    assert (branch(stored.chat), stored.read["history"]["messages"]["a"]["content"]) == (["No."], content)


def as_chatgpt(tree):
    return chatgpt(*(node(id, parent or "root", role, id) for id, parent, role in tree))


def as_claude(tree):
    return claude(*(said(id, parent or "root", role.replace("user", "human"), id) for id, parent, role in tree))


def as_librechat(tree):
    return librechat(messages=[posted(id, parent, id, by_user=role == "user") for id, parent, role in tree])


@pytest.mark.parametrize("written", [as_chatgpt, as_claude, as_librechat])
@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 20), st.sampled_from(["user", "assistant"])), min_size=1, max_size=12))
def test_any_tree_comes_in_with_every_message_under_its_parent_and_siblings_in_order(written, picks):
    tree = [
        (f"m{n}", f"m{pick % (n + 1) - 1}" if pick % (n + 1) else None, role) for n, (pick, role) in enumerate(picks)
    ]

    chat = chat_of(written(tree))

    names = {id: text_of(each.parts) for id, each in chat.messages.items()}
    read = [(names[each.id], names.get(each.parent_id), each.role) for each in chat.messages.values()]
    assert sorted(read, key=lambda each: str(each[1])) == sorted(tree, key=lambda each: str(each[1]))


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(item)


OPEN_WEBUI = {
    "chat": document(
        message("q", None, "user", "Hi", files=[{"type": "image", "url": "data:image/png;base64,AAAA"}]),
        message("a", "q", "assistant", CALL + THOUGHT, output=OUTPUT, content_list=PHASES),
    ),
    "meta": {"tags": ["a"]},
}


@pytest.mark.parametrize("sample", [chatgpt(*TIDES, current="a"), BREAD, KNOTS, OPEN_WEBUI])
def test_a_record_with_any_values_changed_is_refused_or_gives_a_prompt_whose_calls_are_answered(sample):
    chance, taken = random.Random(17), 0
    for _ in range(150):
        record = json.loads(json.dumps(sample))
        spots = list(places(record))
        for holder, key in chance.sample(spots, 3):
            other, its_key = chance.choice(spots)
            holder[key] = deepcopy(chance.choice([None, 0, 1e300, True, "", "q", [], {}, [[]], [{}], other[its_key]]))
        try:
            chat = chat_of(record)
        except Refusal:
            continue
        taken += 1
        waiting = []
        for turn in turns(chat):
            assert [turn["tool_call_id"]] == waiting if turn["role"] == "tool" else not waiting
            waiting = [call["id"] for call in turn.get("tool_calls", ())]
        assert not waiting
        assert update_commands(chat, planned(record), []) == []
    assert taken > 100
