"""The tables. Whatever people wrote is JSON in a `text` column, because both `text` and `jsonb` refuse a bare NUL."""

from datetime import datetime
from hashlib import sha256

from sqlalchemy import BigInteger, DateTime, Index, Text, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import Field, SQLModel

_Time = DateTime(timezone=True)


class PositionRow(SQLModel, table=True):
    """One row: the last entry that the views reflect, and the last in the mirror. They differ after a migration."""

    __tablename__ = "position"

    id: int = Field(1, primary_key=True)
    sequence: int = Field(sa_type=BigInteger)
    mirrored: int = Field(sa_type=BigInteger)
    mirrored_hash: str | None = Field(None, sa_type=Text)

    def move_to(self, sequence: int, hash: str) -> None:
        self.sequence, self.mirrored, self.mirrored_hash = sequence, sequence, hash


class EntryRow(SQLModel, table=True):
    """A second copy of the record, byte for byte."""

    __tablename__ = "entries"
    __table_args__ = (Index("entries_by_subject", "subject", "sequence"),)

    sequence: int = Field(primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False})
    subject: str = Field(sa_type=Text)
    data: bytes


class KeyRow(SQLModel, table=True):
    """A second copy of the keys, without which the entries cannot be decrypted."""

    __tablename__ = "content_keys"

    subject: str = Field(primary_key=True, sa_type=Text)
    secret: bytes


def _of_listed_chats(name: str, *columns: str, only: str = "true") -> Index:
    return Index(name, *columns, postgresql_where=text(f"not hidden and {only}"))


class ChatRow(SQLModel, table=True):
    """`summary` is the chat without its extras, and `sequence` its last entry. The rest is for finding it."""

    __tablename__ = "chats"
    __table_args__ = (
        Index("chats_by_owner", "owner"),
        _of_listed_chats("chats_by_update", "owner", "door", "updated_at", "id"),
        _of_listed_chats("chats_by_creation", "owner", "door", "created_at", "id"),
        _of_listed_chats("chats_by_position", "owner", "door", "first_sequence", "id"),
        _of_listed_chats("chats_by_title", "owner", "door", "title_key", "id"),
        _of_listed_chats("chats_by_folder", "folder_id", only="folder_id is not null"),
        _of_listed_chats("chats_by_share", "share_id", only="share_id is not null"),
        _of_listed_chats("pinned_chats", "owner", only="pinned"),
        _of_listed_chats("archived_chats", "owner", only="archived"),
        Index("chats_by_tag", "tags", postgresql_using="gin", postgresql_where=text("tags is not null")),
    )

    id: str = Field(primary_key=True, sa_type=Text)
    owner: str = Field(sa_type=Text)
    door: str = Field(sa_type=Text)
    first_sequence: int = Field(sa_type=BigInteger)
    sequence: int = Field(sa_type=BigInteger)
    created_at: datetime = Field(sa_type=_Time)
    updated_at: datetime = Field(sa_type=_Time)
    title_key: str = Field(sa_type=Text)
    folder_id: str | None = Field(sa_type=Text)
    pinned: bool
    archived: bool
    hidden: bool
    share_id: str | None = Field(sa_type=Text)
    tags: dict[str, str] | None = Field(sa_type=JSONB)
    summary: str = Field(sa_type=Text)


class ExtraRow(SQLModel, table=True):
    """One key of a chat's extras, as a JSON object. They may be large, and are written only when they change."""

    __tablename__ = "chat_extras"

    chat_id: str = Field(primary_key=True, sa_type=Text)
    key: str = Field(primary_key=True, sa_type=Text)
    item: str = Field(sa_type=Text)


class MessageRow(SQLModel, table=True):
    """`sequence` and `place` say where the message was added: in which entry, and where within it."""

    __tablename__ = "messages"
    __table_args__ = (
        Index("messages_by_thread", "thread", "sequence", postgresql_where=text("thread is not null")),
        Index("threaded_messages_by_id", "id", postgresql_where=text("thread is not null")),
    )

    chat_id: str = Field(primary_key=True, sa_type=Text)
    id: str = Field(primary_key=True, sa_type=Text)
    sequence: int = Field(sa_type=BigInteger)
    place: int
    thread: str | None = Field(sa_type=Text)
    message: str = Field(sa_type=Text)


class TextRow(SQLModel, table=True):
    """What a search looks at: the present text of a message or, with an empty `message_id`, the title."""

    __tablename__ = "texts"

    chat_id: str = Field(primary_key=True, sa_type=Text)
    message_id: str = Field(primary_key=True, sa_type=Text)
    owner: str = Field(sa_type=Text)
    words: str = Field(sa_type=Text)
    text: str = Field(sa_type=Text)


class UnshownTextRow(SQLModel, table=True):
    """What an auditor's search looks at too: reasoning, instructions, tool calls, and edited or deleted text."""

    __tablename__ = "unshown_texts"

    chat_id: str = Field(primary_key=True, sa_type=Text)
    message_id: str = Field(primary_key=True, sa_type=Text)
    digest: str = Field(primary_key=True, sa_type=Text)
    auditors_only: bool
    words: str = Field(sa_type=Text)
    text: str = Field(sa_type=Text)


class DeletedFolderRow(SQLModel, table=True):
    """A chat that is still in one of these is yet to be deleted, or moved to the root."""

    __tablename__ = "deleted_folders"

    id: str = Field(primary_key=True, sa_type=Text)
    owner: str = Field(sa_type=Text)
    with_contents: bool


class ActiveReplyRow(SQLModel, table=True):
    """A reply that has not ended, or whose chores have not. `jobs` is a JSON list: none while it waits for input."""

    __tablename__ = "active_replies"

    chat_id: str = Field(primary_key=True, sa_type=Text)
    reply_id: str = Field(primary_key=True, sa_type=Text)
    owner: str = Field(sa_type=Text)
    model: str = Field(sa_type=Text)
    jobs: str = Field(sa_type=Text)
    started_at: datetime = Field(sa_type=_Time)


class PendingPurgeRow(SQLModel, table=True):
    """A subject whose rows are deleted, but may still be in Postgres's files."""

    __tablename__ = "owed_purges"

    subject: str = Field(primary_key=True, sa_type=Text)
    since: datetime = Field(sa_type=_Time)


def index_key(name: str) -> str:
    """Hashes text of any length into a key that an index can hold."""
    return sha256(name.encode(errors="replace")).hexdigest()[:32]
