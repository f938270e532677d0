"""Takes a chat, or an owner, out of the views."""

from collections.abc import Collection

from minutebook_views.bulk import Connection


async def delete_chat_rows(connection: Connection, chat_ids: Collection[str]) -> None:
    """Deletes the chats' rows from every view, but not from the mirror."""
    for table in ("texts", "unshown_texts", "messages", "chat_extras", "active_replies"):
        await connection.execute(f"delete from {table} where chat_id = any($1)", list(chat_ids))
    await connection.execute("delete from chats where id = any($1)", list(chat_ids))


async def delete_owner_rows(connection: Connection, owner: str) -> None:
    """Deletes the rows that an owner still has once their chats' rows are gone."""
    await connection.execute("delete from deleted_folders where owner = $1", owner)
