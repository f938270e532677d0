"""The position, the mirror, chats with their messages and text, and active replies."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "1"
down_revision = None


def upgrade() -> None:
    _mirror()
    _chats()
    _messages()
    _search()


def _mirror() -> None:
    op.create_table(
        "position",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("hash", sa.Text),
    )
    op.execute("insert into position (id, sequence) values (1, 0)")
    op.create_table(
        "entries",
        sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.Index("entries_by_subject", "subject", "sequence"),
    )
    op.create_table(
        "content_keys",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("secret", sa.LargeBinary, nullable=False),
    )


def _chats() -> None:
    def of_listed_chats(name: str, *columns: str, only: str = "true") -> sa.Index:
        return sa.Index(name, *columns, postgresql_where=sa.text(f"not hidden and {only}"))

    op.create_table(
        "chats",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("door", sa.Text, nullable=False),
        sa.Column("first_sequence", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("title_key", sa.Text, nullable=False),
        sa.Column("folder_id", sa.Text),
        sa.Column("pinned", sa.Boolean, nullable=False),
        sa.Column("archived", sa.Boolean, nullable=False),
        sa.Column("hidden", sa.Boolean, nullable=False),
        sa.Column("share_id", sa.Text),
        sa.Column("tags", JSONB),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Index("chats_by_owner", "owner"),
        of_listed_chats("chats_by_update", "owner", "door", "updated_at", "id"),
        of_listed_chats("chats_by_creation", "owner", "door", "created_at", "id"),
        of_listed_chats("chats_by_position", "owner", "door", "first_sequence", "id"),
        of_listed_chats("chats_by_title", "owner", "door", "title_key", "id"),
        of_listed_chats("chats_by_folder", "folder_id", only="folder_id is not null"),
        of_listed_chats("chats_by_share", "share_id", only="share_id is not null"),
        of_listed_chats("pinned_chats", "owner", only="pinned"),
        of_listed_chats("archived_chats", "owner", only="archived"),
        sa.Index("chats_by_tag", "tags", postgresql_using="gin", postgresql_where=sa.text("tags is not null")),
    )
    op.create_table(
        "chat_extras",
        sa.Column("chat_id", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("item", sa.Text, nullable=False),
    )
    op.create_table(
        "deleted_folders",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("with_contents", sa.Boolean, nullable=False),
    )


def _messages() -> None:
    op.create_table(
        "messages",
        sa.Column("chat_id", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("place", sa.Integer, nullable=False),
        sa.Column("thread", sa.Text),
        sa.Column("message", sa.Text, nullable=False),
        sa.Index("messages_by_thread", "thread", "sequence", postgresql_where=sa.text("thread is not null")),
    )
    op.create_table(
        "active_replies",
        sa.Column("chat_id", sa.Text, primary_key=True),
        sa.Column("reply_id", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("jobs", sa.Text, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
    )


def _search() -> None:
    op.execute("create extension if not exists pg_trgm schema public")
    op.create_table(
        "texts",
        sa.Column("chat_id", sa.Text, primary_key=True),
        sa.Column("message_id", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("words", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
    )
    op.execute("create index texts_by_word on texts using gin (words public.gin_trgm_ops)")
