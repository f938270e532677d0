"""Takes a chat, or an owner, out of the views."""

from collections.abc import Collection

from minutebook_views.bulk import Connection


async def delete_chat_rows(connection: Connection, chat_ids: Collection[str]) -> None:
    """Every row but the mirror's."""
    for table in ("texts", "unshown_texts", "messages", "chat_extras", "active_replies"):
        await connection.execute(f"delete from {table} where chat_id = any($1)", list(chat_ids))
    await connection.execute("delete from chats where id = any($1)", list(chat_ids))


async def delete_owner_rows(connection: Connection, owner: str) -> None:
    """What is left when its chats have been forgotten."""
    await connection.execute("delete from deleted_folders where owner = $1", owner)
