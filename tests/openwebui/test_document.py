"""The translation alone, against the chat's rules, with no server."""

import json
from copy import deepcopy
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minutebook_events.catalog import read_event
from minutebook_events.chat.decide import decide
from minutebook_events.chat.evolve import changed_messages, evolve
from minutebook_events.chat.message_edits import DeleteMessage
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.folders import Folders
from minutebook_events.parts import text_of
from minutebook_gateway.protocols.openwebui.export_record import commands_of
from minutebook_gateway.protocols.openwebui.from_document import create_commands, save_commands
from minutebook_gateway.protocols.openwebui.history import History
from minutebook_gateway.protocols.openwebui.to_document import record_of
from tests.openwebui.support import chain, document, message

OWNER, NOW = Actor(kind="account", id="owner"), datetime(2026, 1, 1, tzinfo=UTC)


class InMemoryChat:
    def __init__(self, commands):
        self.chat = None
        self.run(commands)

    @classmethod
    def of(cls, sent):
        return cls(create_commands("chat_1", sent, {}))

    def run(self, commands):
        """Gives the events. They go through their stored form, and are folded as the projector does it too."""
        all_events = []
        for command in commands:
            dumps = [(e, e.model_dump(mode="json", exclude_none=True)) for e in decide(command, self.chat, OWNER)]
            events = [read_event(type(event).__name__, event.version, fields) for event, fields in dumps]
            before, self.chat = self.chat, evolve(self.chat, events, NOW)
            if before:
                named = {id for event in events for id in changed_messages(event)} & before.messages.keys()
                part = evolve(
                    before.model_copy(update={"messages": {id: before.messages[id] for id in named}}), events, NOW
                )
                assert all(self.chat.messages[id] == each for id, each in part.messages.items())
            all_events += events
        return all_events

    def save(self, sent):
        return [type(event).__name__ for event in self.run(save_commands(self.chat, sent, {}))]

    def delete(self, name):
        self.run([DeleteMessage(History(self.chat).id(name), with_children=True)])

    @property
    def read(self):
        return deepcopy(record_of(self.chat)["chat"])

    @property
    def parents(self):
        return {name: each["parentId"] for name, each in self.read["history"]["messages"].items()}


texts = st.text("ab \0é😀", max_size=3)
leaves = st.none() | st.integers(2, 2**70) | st.sampled_from([0.5, False]) | texts
values = leaves | st.lists(leaves, max_size=2) | st.dictionaries(texts, leaves, max_size=2)
names = st.sampled_from(["a", "b", "c", "", "\0", "a/b.*", "msg_0123456789abcdef01234567"])
pieces = st.lists(st.fixed_dictionaries({"type": st.just("text"), "text": texts}), max_size=2)
any_message = st.fixed_dictionaries(
    {},
    optional={
        "id": names | values,
        "parentId": names | values,
        "role": st.sampled_from(["user", "assistant", "system", "tool"]) | values,
        "content": texts | pieces | values,
        "timestamp": st.sampled_from([1_760_000_000, 1_760_000_000_123, -1]) | values,
        "anything": values,
    },
)


@st.composite
def documents(draw):
    messages = draw(st.dictionaries(names, any_message, min_size=1, max_size=5))
    entries = st.sampled_from(list(messages.values())) | any_message | values
    history = {"messages": messages, "currentId": draw(st.sampled_from(list(messages)))}
    others = {"title": values, "models": values, "\0": values, "messages": st.lists(entries, max_size=4) | values}
    return draw(st.fixed_dictionaries({"history": st.just(history)}, optional=others))


def without_children(sent):
    sent = deepcopy(sent)
    for each in sent["history"]["messages"].values():
        each.pop("childrenIds", None)
    return sent


def is_a_tree(chat):
    return all(len(chat.path(id)) <= len(chat.messages) for id in chat.messages)


@settings(max_examples=60)
@given(documents())
def test_what_is_saved_is_what_is_read_and_saving_it_again_writes_nothing(sent):
    stored = InMemoryChat.of(sent)

    assert without_children(stored.read) == sent
    assert is_a_tree(stored.chat)
    assert stored.save(stored.read) == []
    assert stored.save(sent) == []


@settings(max_examples=40)
@given(documents(), documents())
def test_a_second_save_replaces_the_messages_that_it_has_and_keeps_the_rest(first, second):
    stored = InMemoryChat.of(first)

    stored.save(second)

    read = without_children(stored.read)
    assert read["history"]["messages"] == first["history"]["messages"] | second["history"]["messages"]
    assert read["history"]["currentId"] == second["history"]["currentId"]
    assert all(read[key] == value for key, value in second.items() if key not in ("history", "title"))
    assert is_a_tree(stored.chat)


@settings(max_examples=20)
@given(documents())
def test_any_document_imports_with_all_of_its_messages(sent):
    assert len(InMemoryChat(commands_of(sent, "chat_1", Folders())).chat.messages) == len(sent["history"]["messages"])


@pytest.mark.parametrize("sent", [{}, {"title": "New Chat"}, {"messages": [{"role": "user"}]}, document()])
def test_a_document_without_messages_is_read_as_it_is(sent):
    assert InMemoryChat.of(sent).read == sent


def test_a_deep_chain_is_stored_whole_though_it_comes_leaf_first():
    sent = document(*chain(1500))
    sent["history"]["messages"] = dict(reversed(sent["history"]["messages"].items()))

    stored = InMemoryChat.of(sent)

    assert len(stored.chat.path(stored.chat.head)) == 1500
    assert stored.read == sent


def test_siblings_keep_the_order_of_their_parents_list():
    sent = document(*chain(1), message("x", "m00000", "assistant", "1"), message("y", "m00000", "assistant", "2"))
    sent["history"]["messages"]["m00000"]["childrenIds"].reverse()

    assert InMemoryChat.of(sent).read == sent


@pytest.mark.parametrize(
    ("change", "events"),
    [
        (lambda sent: sent.update(title="Other"), ["ChatTitled"]),
        (lambda sent: sent.update(models=["x"]), ["ChatAnnotated"]),
        (lambda sent: sent["history"].update(currentId="m00001"), ["HeadMoved"]),
        (lambda sent: sent["messages"][1].update(content="new"), ["MessageEdited"]),
        (lambda sent: sent["messages"][1].update(rating=1), ["MessageAnnotated", "MessageAnnotated"]),
        (lambda sent: sent.update(document(*chain(5))), ["MessageAdded"]),
    ],
)
def test_a_save_becomes_events_for_what_changed_and_nothing_more(change, events):
    sent = document(*chain(4))
    stored = InMemoryChat.of(deepcopy(sent))

    change(sent)

    assert stored.save(sent) == events
    assert stored.read == sent


def test_a_flat_list_of_roles_and_texts_also_costs_one_event_for_one_more_message():
    def sent(length):
        return document(*chain(length), messages=[{"role": m["role"], "content": m["content"]} for m in chain(length)])

    stored = InMemoryChat.of(sent(4))

    assert stored.save(sent(5)) == ["MessageAdded"]
    assert stored.read == sent(5)


def test_a_message_that_came_before_its_parent_is_hung_on_it_later():
    first, second = chain(2)
    stored = InMemoryChat.of(document(second))

    stored.save({"history": {"messages": {first["id"]: first}}})

    assert [text_of(each.parts) for each in stored.chat.path(stored.chat.head)] == ["text 00000", "text 00001"]


def test_a_stale_copy_brings_no_deleted_message_back_and_its_new_ones_find_a_parent():
    stored = InMemoryChat.of(document(*chain(4)))
    stored.delete("m00001")

    stored.save(document(*chain(4), message("late", "m00002", "user", "hello")))

    assert stored.parents == {"m00000": None, "m00003": "m00000", "late": "m00000"}
    assert [each["id"] for each in stored.read["messages"]] == ["m00000", "m00003", "late"]


def test_the_id_of_a_deleted_message_may_be_used_for_another_text():
    stored = InMemoryChat.of(document(*chain(2)))
    stored.delete("m00001")

    stored.save(document(*chain(1), message("m00001", "m00000", "assistant", "anew")))

    assert stored.read["history"]["messages"]["m00001"]["content"] == "anew"


def test_an_import_mends_a_reply_with_no_id_or_role_and_reads_milliseconds():
    messages = {"q": message("q", None, "user", "hi", childrenIds=["a"]), "a": {"content": "hello"}, "gone": None}
    record = {"chat": {"history": {"messages": messages, "currentId": "lost"}}, "created_at": 1_700_000_000_000}

    read = record_of(InMemoryChat(commands_of(record, "chat_1", Folders())).chat)

    assert read["chat"]["history"]["messages"]["a"] == {
        "id": "a",
        "parentId": "q",
        "childrenIds": [],
        "role": "assistant",
        "content": "hello",
    }
    assert (read["current_message_id"], read["created_at"], read["updated_at"]) == ("a", 1_700_000_000, 1_700_000_000)


def test_an_import_makes_a_history_of_a_flat_list():
    old = {"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]}

    stored = InMemoryChat(commands_of(old, "chat_1", Folders()))

    assert [text_of(each.parts) for each in stored.chat.path(stored.chat.head)] == ["hi", "hello"]
    assert stored.read["messages"] == old["messages"]


@pytest.mark.parametrize("record", [None, [], "chat", {}, {"chat": "text"}, {"chat": None, "title": "x"}])
def test_what_is_no_chat_is_not_imported(record):
    with pytest.raises(Refusal, match="record"):
        commands_of(record, "chat_1", Folders())


@pytest.mark.parametrize(("before", "after"), [(0, False), (True, 1), ({"on": [1]}, {"on": [True]})])
@pytest.mark.parametrize("place", ["document", "message", "flat list"])
def test_a_save_that_only_turns_a_number_into_a_boolean_or_back_is_kept(place, before, after):
    def holder(sent):
        return {"document": sent, "message": sent["history"]["messages"]["q"], "flat list": sent["messages"][0]}[place]

    stored = InMemoryChat.of(document(message("q", None, "user", "Hello", flag=before), flag=before))
    holder(sent := json.loads(json.dumps(stored.read)))["flag"] = after
    stored.save(sent)

    assert repr(holder(stored.read)["flag"]) == repr(after)
