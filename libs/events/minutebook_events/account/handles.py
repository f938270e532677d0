"""A handle is an email, a name or an identity that one account at a time may have. Its state is that account's id."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from minutebook_events.account.events import HandleReserved
from minutebook_events.base import Event
from minutebook_events.envelope import Actor


@dataclass(frozen=True)
class ReserveHandle:
    """Takes a handle that is free, or is still held by the removed account `after`. Otherwise its holder keeps it."""

    account_id: str
    after: str | None = None


def decide(command: ReserveHandle, holder: str | None, actor: Actor) -> list[Event]:
    return [HandleReserved(account_id=command.account_id)] if holder == command.after else []


def evolve(holder: str | None, events: Iterable[Event], at: datetime) -> str | None:
    return next((event.account_id for event in reversed([*events]) if isinstance(event, HandleReserved)), holder)
