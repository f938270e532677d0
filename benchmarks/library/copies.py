"""Makes the views ten times as large in SQL, which is far quicker than putting every chat through the log."""

import asyncio

import asyncpg

from minutebook_views.partitions import all_partitions, partitions_of

_CHAT_ID = "chat_id || '_' || copy"
_OWNER = "case when owner = $1 then owner else owner || '_' || copy end"
_CHANGES = {
    "chats": {
        "id": "id || '_' || copy",
        "owner": _OWNER,
        "updated_at": "updated_at - copy * interval '1 day'",
        "summary": f"summary::jsonb || jsonb_build_object('id', id || '_' || copy, 'owner', {_OWNER})",
    },
    "messages": {"chat_id": _CHAT_ID},
    "texts": {"chat_id": _CHAT_ID, "owner": _OWNER},
}
_COLUMNS = "select attname from pg_attribute where attrelid = $1::text::regclass and attnum > 0 order by attnum"


async def multiply(url: str, large_owner: str) -> None:
    """The large owner keeps the copies of their chats. Everyone else's go to new owners."""
    connection = await asyncpg.connect(url)
    for partition in await partitions_of(connection, "texts"):
        await connection.execute(f"drop index if exists {partition.name}_by_word")  # The projector makes it again.
    for table, changes in _CHANGES.items():
        values = ", ".join(changes.get(name, name) for (name,) in await connection.fetch(_COLUMNS, table))
        statement = f"insert into {table} select {values} from generate_series(1, 9) copy, {table}"
        await connection.execute(statement, *([large_owner] if "owner" in changes else []))
    await connection.close()


async def wait_for_maintenance(url: str) -> None:
    """Until the projector has split and indexed every partition."""
    connection = await asyncpg.connect(url)
    while any(each.needs_rewrite for each in await all_partitions(connection)):  # noqa: ASYNC110
        await asyncio.sleep(1)
    await connection.close()
