"""Partitions every table that holds text or keys, and indexes what chats do not show.

The mirror is kept. The views are emptied, and the projector makes them again from the mirror.
"""

from secrets import token_hex

from alembic import op

revision = "3"
down_revision = "2"

# By table: the column that it is partitioned by, and those of which the planner must keep no sample.
_PARTITIONED = {
    "content_keys": ("subject", ["secret"]),
    "chats": ("id", ["title_key", "share_id", "tags", "summary"]),
    "chat_people": ("chat_id", ["name"]),
    "chat_extras": ("chat_id", ["key", "item"]),
    "messages": ("chat_id", ["thread", "message"]),
    "texts": ("chat_id", ["words", "text"]),
    "unshown_texts": ("chat_id", ["digest", "words", "text"]),
}
_DEFINITIONS = """
    select coalesce(
        'alter table ' || indrelid::regclass || ' add ' || pg_get_constraintdef(c.oid), pg_get_indexdef(indexrelid)
    ) from pg_index left join pg_constraint c on conindid = indexrelid where indrelid = '{}'::regclass
"""


def upgrade() -> None:
    _position()
    _new_tables()
    op.execute("drop index texts_by_word")
    for table, (key, unsampled) in _PARTITIONED.items():
        _partition(table, key, unsampled)
    op.execute("create index threaded_messages_by_id on messages (id) where thread is not null")
    op.execute("truncate deleted_folders, active_replies, chat_facts, completions, uploads, trail, tombstones")
    op.execute("insert into owed_purges select '', now() from position where mirrored > 0")


def _position() -> None:
    """A projector that is still running the older program fails on the renamed column, and so writes nothing."""
    op.execute("alter table position rename column hash to mirrored_hash")
    op.execute("alter table position add column mirrored bigint not null default 0")
    op.execute("update position set mirrored = sequence, sequence = 0")


def _new_tables() -> None:
    op.execute("""
        create table unshown_texts (
            chat_id text, message_id text, digest text, auditors_only boolean not null,
            words text not null, text text not null, primary key (chat_id, message_id, digest)
        )
    """)
    op.execute("create table retractions (chat_id text, reply_id text, primary key (chat_id, reply_id))")
    op.execute("create table owed_purges (subject text primary key, since timestamptz not null)")


def _partition(table: str, key: str, unsampled: list[str]) -> None:
    """It starts with one partition, which is split as it grows."""
    indexes = op.get_bind().exec_driver_sql(_DEFINITIONS.format(table)).scalars().all()
    op.execute(f"alter table {table} rename to unpartitioned")
    op.execute(f"create table {table} (like unpartitioned) partition by hash ({key})")
    first = f"{table}_{token_hex(4)}"
    op.execute(f"create table {first} partition of {table} for values with (modulus 1, remainder 0)")
    if "words" in unsampled:
        op.execute(f"create index {first}_by_word on {first} using gin (words public.gin_trgm_ops)")
    if table == "content_keys":
        op.execute(f"insert into {table} select * from unpartitioned")
    op.execute("drop table unpartitioned")
    for index in indexes:
        op.execute(index)
    op.execute(f"alter table {table} " + ", ".join(f"alter column {name} set statistics 0" for name in unsampled))
