"""The tables. Whatever people wrote is JSON in a `text` column, because both `text` and `jsonb` refuse a bare NUL."""

from datetime import datetime

from sqlalchemy import BigInteger, DateTime, Index, Text
from sqlmodel import Field, SQLModel

_Time = DateTime(timezone=True)


class Position(SQLModel, table=True):
    """One row: the last entry of the record that the views reflect."""

    __tablename__ = "position"

    id: int = Field(1, primary_key=True)
    sequence: int = Field(sa_type=BigInteger)
    hash: str | None = Field(None, sa_type=Text)


class EntryRow(SQLModel, table=True):
    """A second copy of the record, byte for byte."""

    __tablename__ = "entries"
    __table_args__ = (Index("entries_by_subject", "subject", "sequence"),)

    sequence: int = Field(primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False})
    subject: str = Field(sa_type=Text)
    data: bytes


class KeyRow(SQLModel, table=True):
    """A second copy of the keys, without which the entries are noise."""

    __tablename__ = "content_keys"

    subject: str = Field(primary_key=True, sa_type=Text)
    secret: bytes


class ChatRow(SQLModel, table=True):
    """`sequence` is the chat's last entry, which orders chats by their last change."""

    __tablename__ = "chats"
    __table_args__ = (Index("chats_by_owner", "owner", "sequence"),)

    id: str = Field(primary_key=True, sa_type=Text)
    owner: str = Field(sa_type=Text)
    sequence: int = Field(sa_type=BigInteger)
    summary: str = Field(sa_type=Text)


class MessageRow(SQLModel, table=True):
    """`sequence` and `place` say where the message was added: in which entry, and where within it."""

    __tablename__ = "messages"

    chat_id: str = Field(primary_key=True, sa_type=Text)
    id: str = Field(primary_key=True, sa_type=Text)
    sequence: int = Field(sa_type=BigInteger)
    place: int
    message: str = Field(sa_type=Text)


class ActiveReply(SQLModel, table=True):
    """A reply that has not ended, or whose chores have not. `jobs` is a JSON list: none while it waits for input."""

    __tablename__ = "active_replies"

    chat_id: str = Field(primary_key=True, sa_type=Text)
    reply_id: str = Field(primary_key=True, sa_type=Text)
    owner: str = Field(sa_type=Text)
    model: str = Field(sa_type=Text)
    jobs: str = Field(sa_type=Text)
    started_at: datetime = Field(sa_type=_Time)
