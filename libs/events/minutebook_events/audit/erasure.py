"""The tombstone: the last entry of a chat or an account, and all that can still be read of it."""

from datetime import datetime
from typing import Literal, TypeAlias

from minutebook_events.base import Clear, Event, Value
from minutebook_events.envelope import Actor, Entry, Unreadable
from minutebook_events.errors import Refusal

ErasureCause: TypeAlias = Literal["request", "retention", "restore"]


class Erased(Event):
    """This subject was erased. Every field is in clear, including the reason, because the key is destroyed."""

    erasure_id: Clear[str]
    cause: Clear[ErasureCause]
    reason: Clear[str] = ""


class Tombstone(Value):
    subject: str
    time: datetime
    actor: Actor
    erasure_id: str
    cause: ErasureCause
    reason: str = ""


def tombstone_of(entry: Entry) -> Tombstone | None:
    match entry.events:
        case [Erased() as event]:
            return Tombstone(**dict(entry.envelope), **dict(event))
        case [Unreadable(name="Erased", clear=fields)]:
            return Tombstone(**dict(entry.envelope), **fields)
    return None


def erased_error(subject: str) -> Refusal:
    """What every command gets after a tombstone."""
    return Refusal("not_found", f"This {subject.partition('.')[0]} has been erased.")
