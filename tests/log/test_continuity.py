"""The log goes back to an earlier state, as in a restore, under a process that remembers the later one."""

import asyncio
import shutil
from unittest.mock import AsyncMock

import pytest

from minutebook_events.account import CreateAccount
from minutebook_events.chat.commands import CreateChat
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_integrity.stream_rewriter import StreamRewriter
from minutebook_log import Log
from minutebook_log.account_directory import AccountDirectory
from minutebook_log.nats.messages import AppendConflict
from minutebook_runtime.concurrency import in_background
from tests.log.test_record import OWNER, chat_with, say, stored_entries
from tests.log.turns import requested
from tests.support.servers import Nats
from tests.support.waiting import poll_until

SERVICE = Actor(kind="service", id="gateway")

pytestmark = pytest.mark.slow


class Restorable:
    def __init__(self, nats, folder, log):
        self.nats, self.log, self._store, self._copy = nats, log, folder / "jetstream", folder / "copy"

    async def back_up(self):
        await self._while_stopped(lambda: shutil.copytree(self._store, self._copy))

    async def restore(self):
        await self._while_stopped(lambda: (shutil.rmtree(self._store), self._copy.rename(self._store)))

    async def _while_stopped(self, change):
        before = self.log.bus.reconnections
        await asyncio.to_thread(lambda: (self.nats.stop(), change(), self.nats.start()))
        await poll_until(lambda: asyncio.sleep(0, self.log.bus.reconnections), lambda count: count > before)

    def another_process(self):
        return Log.open(self.nats.settings)


@pytest.fixture
async def store(tmp_path):
    with Nats(tmp_path) as nats:
        async with Log.open(nats.settings) as log:
            await log.prepare()
            yield Restorable(nats, tmp_path, log)


async def texts(log, chat_id):
    return [message.parts[0].text for message in (await log.chats.load(chat_id)).state.messages.values()]


async def test_chats_and_keys_that_are_ahead_of_the_log_are_read_again(store):
    log, chat_id = store.log, await chat_with(store.log, "kept")
    await store.back_up()
    await log.chats.execute(chat_id, OWNER, say("lost"))
    await log.chats.execute("new", OWNER, CreateChat("new", door="native"), say("lost"))
    await store.restore()

    async with store.another_process() as other:
        await other.chats.execute(chat_id, OWNER, say("at the lost one's sequence"))
        await log.chats.execute(chat_id, OWNER, say("after"))
        await log.chats.execute("new", OWNER, CreateChat("new", door="native"), say("again"))

        assert await texts(other, chat_id) == ["kept", "at the lost one's sequence", "after"]
        assert await texts(other, "new") == ["again"]


async def test_accounts_are_read_again_and_an_open_stream_ends(store):
    log, directory = store.log, AccountDirectory(store.log)

    async def add(*names):
        for name in names:
            await log.accounts.execute(name, SERVICE, CreateAccount(name, name, "user", None))
        await directory.catch_up()
        return sorted(account.id for account in directory.all())

    async with in_background(directory.follow()):
        await add("kept")
        await store.back_up()
        job, cursor = await requested(log)
        await add("lost", "lost-too")
        batches = log.feed(job.chat_id, cursor).batches()
        assert await anext(batches) == []
        await store.restore()

        assert await add("later") == ["kept", "later"]
        with pytest.raises(Refusal, match="restored or repaired"):
            await anext(batches)


async def test_a_chat_that_a_repair_has_shortened_is_noticed_with_no_reconnection(store):
    log, chat_id = store.log, await chat_with(store.log, "kept", "lost")
    await log.record.continuity.close()
    *kept, _ = await stored_entries(log, chat_id)
    await (rewriter := StreamRewriter(log.bus, store.nats.settings, "record")).empty()
    for stored in kept:
        await rewriter.add(stored)
    await rewriter.finish()

    await log.chats.execute(chat_id, OWNER, say("after"))

    assert await texts(log, chat_id) == ["kept", "after"]


async def test_an_append_that_is_refused_with_nothing_new_to_read_gives_up(log, monkeypatch):
    chat_id = await chat_with(log)
    monkeypatch.setattr("minutebook_log.record.repository._PAUSE", 0)
    monkeypatch.setattr(log.record, "append", AsyncMock(side_effect=AppendConflict))

    with pytest.raises(Refusal, match="does not take the next entry"):
        await log.chats.execute(chat_id, OWNER, say("never"))
