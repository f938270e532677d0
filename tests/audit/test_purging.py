"""Erased text and keys leave Postgres's files. These tests have a Postgres of their own, and read its folder."""

import asyncio
import secrets
from collections import Counter
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest

from minutebook_cli.doctor.erasure import check_erasure
from minutebook_cli.servers import postgres as embedded
from minutebook_events.audit.erasure import Erased
from minutebook_events.chat.commands import AddMessages, CreateChat, MessageDraft
from minutebook_events.parts import Reasoning, Text, ToolResult
from minutebook_runtime.concurrency import in_background
from minutebook_views import partitions, rewriting
from minutebook_views.audit_filter import AuditFilter
from minutebook_views.chat_query import ChatQuery
from minutebook_views.database import Database
from minutebook_views.maintenance import maintain_one_partition, vacuum_busy_tables
from minutebook_views.migrations import upgrade
from minutebook_views.parameters import SqlParameters
from minutebook_views.partitions import all_partitions
from minutebook_views.purge import purge
from minutebook_views.queries import Views
from tests.integrity.support import found, project, sql, stores_on
from tests.support.seeded_records import OWNER
from tests.support.servers import Nats, Postgres, Servers


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    """As another's would be, with WAL files that are reused."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(embedded._SETTINGS, "wal_recycle", "on")
        with Postgres(folder := tmp_path_factory.mktemp("postgres")) as server:
            server.folder = folder
            yield server


@pytest.fixture
async def stores(postgres, tmp_path):
    with Nats(tmp_path / "nats") as nats:
        async with stores_on(Servers(nats.settings, postgres.new_database()), tmp_path) as stores:
            yield stores


def files_holding(postgres, needles):
    found = set()
    for path in postgres.folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            content = path.read_bytes()
            found |= {path.parent.name for needle in needles if needle in content}
    return found


def say(stores, chat_id, text, *first):
    drafts = {f"msg_{secrets.token_hex(4)}": MessageDraft("assistant", (Reasoning(text=f"{text}?"), Text(text=text)))}
    return stores.log.chats.execute(chat_id, OWNER, *first, AddMessages(drafts))


async def start(stores, chat_id, text="Hello"):
    await say(stores, chat_id, text, CreateChat(chat_id, "native", f"About {text}"))


async def erase(stores, chat_id):
    erased = Erased(erasure_id="erasure_1", cause="request", reason="")
    await stores.log.chats.append_tombstone(chat_id, OWNER, erased, await stores.log.chats.load(chat_id))
    await stores.log.keys.destroy(f"chat.{chat_id}")


async def partitions_in(stores):
    async with stores.database.asyncpg_connection() as connection:
        return await all_partitions(connection)


async def close_partitions(stores, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(partitions, "LARGEST", 1)
        while await maintain_one_partition(stores.database):
            pass


async def index_words(stores, monkeypatch):
    monkeypatch.setattr(partitions, "LARGEST_UNINDEXED", 0)
    while await maintain_one_partition(stores.database):
        pass


async def test_words_are_indexed_once_their_table_is_large_and_a_search_finds_the_same(stores, monkeypatch):
    result = ToolResult(call_id="1", content=(Text(text="No such file: /srv/Straße/cafe\u0301.txt"),))
    drafts = {"msg_1": MessageDraft("tool", (result,))}
    await stores.log.chats.execute("tool", OWNER, CreateChat("tool", "native", "A title"), AddMessages(drafts))
    await start(stores, "plain", "such")
    await project(stores)
    wanted = {"SUCH": {"tool", "plain"}, "srv/strasse": {"tool"}, "café.": {"tool"}, "cafe": set(), "such?": {"plain"}}

    async def search(word, start="", **only):
        condition = AuditFilter(words=(word,), **only).condition(given := SqlParameters())
        async with Views(stores.database).connection_as_of(0) as connection:
            await connection.execute("set local enable_seqscan = off")
            return [
                each
                for (each,) in await connection.fetch(
                    f"{start} select chat_id from chat_facts f where {condition}", *given
                )
            ]

    assert not await maintain_one_partition(stores.database)
    assert "word_trigrams" not in str(await search("such", "explain"))
    assert {word: set(await search(word)) for word in wanted} == wanted

    await index_words(stores, monkeypatch)

    assert {word: set(await search(word)) for word in wanted} == wanted
    assert await search("such", only_shown_text=True) == ["plain"]
    async with Views(stores.database).connection_as_of(0) as connection:
        await connection.execute("set local enable_seqscan = off")
        plan = await connection.fetch(f"explain {AuditFilter().texts_with('such', given := SqlParameters())}", *given)
    assert str(plan).count("_by_word") == 3


@pytest.mark.long
async def test_a_search_among_some_ages_reads_only_their_partitions(stores, monkeypatch):
    await start(stores, "old")
    await project(stores)
    await close_partitions(stores, monkeypatch)
    *older, newest = (each for each in await partitions_in(stores) if each.table == "messages")
    condition = AuditFilter(words=("hello",)).condition(given := SqlParameters(), newest.bound)

    async with Views(stores.database).connection_as_of(0) as connection:
        plan = str(await connection.fetch(f"explain select from chat_facts f where {condition}", *given))

    assert older
    assert [each for each in (*older, newest) if f" on {each.name} " in plan] == [newest]


async def test_no_file_holds_an_erased_chat_whatever_another_transaction_still_sees(stores, postgres):
    word, kept = secrets.token_hex(8), secrets.token_hex(8)
    await asyncio.gather(start(stores, "gone", word), start(stores, "kept", kept))
    needles = word.encode(), (await stores.log.keys.get("chat.gone")).secret
    await project(stores)
    await sql(stores, "analyze")
    await sql(stores, "checkpoint")
    async with stores.database.dedicated_connection() as bystander:
        await bystander.execute("begin isolation level repeatable read; select 1")
        await erase(stores, "gone")
        await project(stores)
        assert len(files_holding(postgres, needles)) == 2

        assert await purge(stores.database) == 1

        assert files_holding(postgres, needles) == set()
    assert await purge(stores.database) == 0
    assert files_holding(postgres, [kept.encode()])
    assert await found(stores, views=True) == []


@pytest.mark.long
async def test_partitions_are_split_and_merged_while_chats_are_written_and_read(stores, monkeypatch):
    chat_ids = [f"chat_{number}" for number in range(8)]
    await asyncio.gather(*(start(stores, chat_id) for chat_id in chat_ids))
    await project(stores)
    monkeypatch.setattr(partitions, "LARGEST", 1)
    monkeypatch.setattr(partitions, "MOST_PARTITIONS", 4)
    views, rounds = Views(stores.database), []

    async def write_and_read():
        while True:
            await asyncio.gather(*(say(stores, chat_id, "More") for chat_id in chat_ids))
            await project(stores)
            rounds.append(chats := await asyncio.gather(*map(partial(views.chat, as_of=0), chat_ids)))
            assert {len(chat.messages) for chat, _ in chats} == {len(rounds) + 1}

    async with in_background(write_and_read()):
        while await maintain_one_partition(stores.database):
            pass
        split = Counter(each.table for each in await partitions_in(stores))
        monkeypatch.setattr(partitions, "LARGEST", 2**25)
        while await maintain_one_partition(stores.database):
            pass

    await project(stores)
    merged = Counter(each.table for each in await partitions_in(stores))
    assert [(split[table], merged[table]) for table in ("messages", "content_keys")] == [(3, 2), (4, 4)]
    assert await found(stores, views=True) == []


async def test_a_purge_of_old_chats_leaves_the_partitions_of_newer_ones_alone(stores, postgres, monkeypatch):
    monkeypatch.setattr(partitions, "MOST_PARTITIONS", 1)
    await start(stores, "old", word := secrets.token_hex(8))
    await project(stores)
    await close_partitions(stores, monkeypatch)
    await start(stores, "new")
    await project(stores)
    await sql(stores, "analyze")
    await erase(stores, "old")
    await project(stores)
    before = {each.name for each in await partitions_in(stores)}

    await purge(stores.database)

    kept = [each for each in await partitions_in(stores) if each.name in before and each.table == "messages"]
    assert [each.bound for each in kept] == [(2, partitions.END_OF_TIME)]
    assert files_holding(postgres, [word.encode()]) == set()


async def test_the_space_of_replaced_rows_is_freed(stores):
    await start(stores, "busy")
    await project(stores)
    dead = "select sum(n_dead_tup) from pg_stat_user_tables where relname like 'chats%'"
    async with stores.database.dedicated_connection() as connection:
        await connection.execute("; ".join(["update chats set sequence = sequence"] * 400))
    while (await sql(stores, dead))[0][0] < 400:  # noqa: ASYNC110
        await asyncio.sleep(0.05)

    await vacuum_busy_tables(stores.database)

    assert (await sql(stores, dead))[0][0] < 50


async def test_what_is_written_between_the_copy_and_the_switch_is_kept(stores, monkeypatch):
    await asyncio.gather(start(stores, "gone"), start(stores, "busy"), start(stores, "late"))
    await project(stores)
    await erase(stores, "gone")
    await project(stores)
    catch_up, changes = rewriting._catch_up, iter(range(99))

    async def write_first(connection, old, copied):
        reached = await catch_up(connection, old, copied)
        if not connection.is_in_transaction():
            await say(stores, "busy", "More")
            await start(stores, f"new_{(number := next(changes))}")
            if not number:
                await erase(stores, "late")
            await project(stores)
        return reached

    monkeypatch.setattr(rewriting, "_catch_up", write_first)
    await purge(stores.database)

    assert [tuple(row) for row in await sql(stores, "select subject from owed_purges")] == [("chat.late",)]
    assert await found(stores, views=True) == []


async def test_a_large_purge_indexes_words_afterwards_and_search_works_meanwhile(stores, monkeypatch):
    await asyncio.gather(start(stores, "gone", "needle"), start(stores, "kept", "needle"))
    await project(stores)
    await index_words(stores, monkeypatch)
    await erase(stores, "gone")
    await project(stores)
    monkeypatch.setattr("minutebook_views.purge._LARGE_PURGE", 0)
    indexes = "select from pg_indexes where schemaname = 'public' and indexdef like '%word_trigrams%'"
    assert len(await sql(stores, indexes)) == 2

    await purge(stores.database)

    assert await sql(stores, indexes) == []
    async with Views(stores.database).listing(OWNER.id, as_of=0) as listing:
        assert [each.chat.id for each in await listing.find(ChatQuery(words=("needle",)))] == ["kept"]
    assert [await maintain_one_partition(stores.database) for _ in range(3)] == [True, True, False]
    assert len(await sql(stores, indexes)) == 2


@asynccontextmanager
async def owned_by_a_plain_user(stores, postgres):
    name = f"user_{secrets.token_hex(4)}"
    await sql(stores, f"create user {name} password 'secret'")
    await sql(stores, f"create database {name} owner {name}")
    place = postgres.url.partition("@")[2].rpartition("/")[0]
    async with Database.open(f"postgresql://{name}:secret@{place}/{name}") as database:
        yield type(stores)(stores.log, database, stores.settings)


async def test_with_few_rights_the_tables_are_purged_and_doctor_names_the_rest(stores, postgres):
    async with owned_by_a_plain_user(stores, postgres) as stores:
        await start(stores, "gone", word := secrets.token_hex(8))
        await project(stores)
        await erase(stores, "gone")
        await project(stores)
        await sql(stores, "update owed_purges set since = since - interval '1 hour'")
        late, *_ = await check_erasure(stores.database)

        await purge(stores.database)

        advice = " ".join(finding.advice for finding in await check_erasure(stores.database))
    assert "may still be in Postgres's files" in late.detail and late.advice not in advice
    assert all(named in advice for named in ("pg_switch_wal", "pg_checkpoint", "wal_recycle = off"))
    assert files_holding(postgres, [word.encode()]) == {"pg_wal"}


async def test_an_upgrade_keeps_the_mirror_makes_the_views_again_and_purges_earlier_erasures(stores, postgres):
    await start(stores, "kept", "IŞIK")
    await project(stores)
    mirror = {table: await sql(stores, f"table {table}") for table in ("entries", "content_keys")}
    position, word = await stores.mirror.position(), secrets.token_hex(8)
    await sql(stores, "drop schema public cascade")
    await sql(stores, "create schema public")
    await upgrade(stores.database, "2")
    async with stores.database.asyncpg_connection() as connection:
        for table, rows in mirror.items():
            await connection.copy_records_to_table(table, records=rows)
        await connection.execute("update position set sequence = $1, hash = $2", *position)
        await connection.execute("insert into texts select 'gone', n, '', $1, $1 from generate_series(1, 9) n", word)
        await connection.execute("analyze texts; delete from texts")

    await upgrade(stores.database)
    assert (await stores.mirror.position(), await Views(stores.database).position()) == (position, 0)
    await project(stores)
    await purge(stores.database)

    assert files_holding(postgres, [word.encode()]) == set()
    async with Views(stores.database).listing(OWNER.id, as_of=position[0]) as listing:
        assert [each.chat.id for each in await listing.find(ChatQuery(words=("ışık",)))] == ["kept"]
    assert await found(stores, views=True) == []
