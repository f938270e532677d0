"""Faults that have been reported against Open WebUI."""

import asyncio
import threading
from copy import deepcopy

import pytest
from owui_client import OpenWebUI
from owui_client.models.chats import MessageForm

from minutebook_gateway.doors.openwebui import records
from tests.openwebui.support import (
    asked,
    chain,
    complete,
    create,
    document,
    finished,
    has_said,
    message,
    messages_of,
    placeholder,
    refused,
    save,
    stored,
    tasks,
    titles,
)
from tests.openwebui.test_document import InMemoryChat
from tests.support.upstream import GREETING, script, text


@pytest.fixture(scope="module")
def replica_url(deployment):
    gateway = deployment.add("gateway")
    yield f"{gateway.api.url}/api"
    gateway.crash()


@pytest.fixture
def replica(replica_url, api):
    """The same user, on another gateway."""
    return OpenWebUI(replica_url, api.key)


async def test_two_writers_on_one_chat_keep_each_others_messages(client, replica):
    chat, names = await create(client, *chain(2)), [f"new{index}" for index in range(12)]
    copies = [document(*chain(2), message(name, "m00001", "user", name)) for name in names]

    await asyncio.gather(
        *(save(writer, chat.id, copy) for writer, copy in zip([client, replica] * 6, copies, strict=True))
    )

    messages = await stored(replica, chat.id)
    assert sorted(messages["m00001"]["childrenIds"]) == sorted(names)
    assert [messages[name]["content"] for name in names] == names


async def test_a_stale_save_does_not_wipe_a_reply(client, upstream):
    prompt = script(words=4, hold=2)
    chat = await asked(client, prompt)
    await complete(client, chat.id)
    await has_said(client, chat.id, text(2))
    half_way = await client.chats.get(chat.id)

    assert messages_of(await save(client, chat.id, chat.chat))["a"]["content"] == text(2)
    upstream.release(prompt)
    whole = await finished(client, chat.id)
    for stale in (half_way, chat):
        assert messages_of(await save(client, chat.id, stale.chat)) == messages_of(whole)

    edited = deepcopy(whole.chat)
    edited["history"]["messages"]["a"] |= {"content": " Mine. ", "annotation": {"rating": 1}}
    reply = messages_of(await save(client, chat.id, edited))["a"]
    assert (reply["content"], reply["annotation"], reply["done"]) == (" Mine. ", {"rating": 1}, True)


@pytest.mark.parametrize("first", ["New Chat", "First"])
async def test_a_stale_save_does_not_bring_an_old_title_back(client, first):
    chat = await create(client, *chain(1), title=first)
    await save(client, chat.id, {"title": "Second"})

    after = await save(client, chat.id, document(*chain(2), title=first))

    assert (after.title, after.chat["title"], len(messages_of(after))) == ("Second", "Second", 2)
    assert (await save(client, chat.id, after.chat | {"title": "Third"})).title == "Third"
    assert (await save(client, chat.id, {"title": first})).title == first


async def test_a_task_is_listed_and_stopped_on_another_replica(client, replica):
    chat = await asked(client, script(words=4, hold=2))
    task = (await complete(client, chat.id))["task_id"]
    await has_said(replica, chat.id, text(2))

    assert await tasks(replica, chat.id) == [task]
    assert (await replica.tasks.stop_task(task))["status"] is True

    assert await tasks(client, chat.id) == []
    assert (await stored(client, chat.id))["a"]["done"] is True


async def test_a_task_does_not_stay_listed_after_its_process_died(client, deployment):
    chat = await asked(client, script(words=4, hold=2))
    await complete(client, chat.id)
    await has_said(client, chat.id, text(2))

    deployment.workers.pop().crash()
    deployment.workers.append(await asyncio.to_thread(deployment.add, "worker"))

    reply = messages_of(await finished(client, chat.id))["a"]
    assert (reply["content"], reply["done"], "error" in reply) == (text(2), True, True)


async def test_a_nul_breaks_neither_saving_nor_search(client):
    sent = document(message("\0", None, "user", "before\0after", **{"k\0": "\0"}), title="ti\0tle")

    chat = await save(client, (await create(client)).id, sent)

    assert (await client.chats.get(chat.id)).chat == sent
    for words in ("before", "after", "e\0a"):
        assert titles(await client.chats.search(words)) == ["ti\0tle"]


async def test_others_list_search_and_chat_while_the_projector_is_held_up_by_a_huge_chat(client, deployment):
    other = OpenWebUI(client.api_url, (await asyncio.to_thread(deployment.api.as_user, "bystander")).key)
    small = await asked(other, "Fjords", title="small")
    assert titles(await other.chats.get_list()) == ["small"]

    deployment.projector.pause()
    try:
        await create(client, message("q", None, "user", "x" * 2**21), title="huge")
        owners_list = asyncio.create_task(client.chats.get_list())
        assert titles(await other.chats.get_list()) == titles(await other.chats.search("fjord")) == ["small"]
        await complete(other, small.id)
        assert messages_of(await finished(other, small.id))["a"]["content"] == GREETING
    finally:
        deployment.projector.wake()

    assert titles(await owners_list) == ["huge"]


async def test_a_huge_chat_is_written_out_while_the_gateway_serves_others(monkeypatch):
    huge, small = (InMemoryChat.of(document(*chain(length))).chat for length in (300, 2))
    served, record_of = threading.Event(), records.record_of
    monkeypatch.setattr(records, "record_of", lambda chat: (chat is small or served.wait(30)) and record_of(chat))

    slow = asyncio.create_task(records.encode_chat(huge))
    await asyncio.sleep(0)
    assert b"text 00001" in await records.encode_chat(small)
    served.set()

    assert b"text 00299" in await slow


async def test_adding_a_message_writes_as_many_bytes_to_a_long_chat_as_to_a_new_one(client, deployment):
    async def bytes_to_add_one(length):
        chat = await create(client, *chain(length))
        await save(client, chat.id, document(*chain(length + 1)))
        assert (await client.chats.get(chat.id)).chat == document(*chain(length + 1))
        entry = await asyncio.to_thread(deployment.on_log, lambda log: log.record.last(f"chat.{chat.id}"))
        return len(entry.data)

    assert await bytes_to_add_one(400) == await bytes_to_add_one(2) < 1500


async def test_a_running_reply_survives_every_edit(client, upstream):
    prompt = script(words=4, hold=2)
    chat = await create(client, *chain(2), message("q", "m00001", "user", prompt), placeholder("a", "q"))
    await complete(client, chat.id)
    await has_said(client, chat.id, text(2))

    await client.chats.update_message(chat.id, "q", MessageForm(content="Another question"))
    await client._request("DELETE", f"/v1/chats/{chat.id}/messages/m00000")
    with refused(409):
        await client.chats.update_message(chat.id, "a", MessageForm(content="Mine"))
    with refused(409):
        await client._request("DELETE", f"/v1/chats/{chat.id}/messages/q")
    upstream.release(prompt)

    messages = messages_of(await finished(client, chat.id))
    assert {id: each["content"] for id, each in messages.items()} == {"q": "Another question", "a": text(4).strip()}
