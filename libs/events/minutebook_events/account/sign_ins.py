"""An account's sign-ins. Their state is the latest few sessions, so that one seen again is not recorded again."""

from collections.abc import Iterable
from datetime import datetime
from typing import TypeAlias

from minutebook_events.account.events import SignedIn
from minutebook_events.base import Event
from minutebook_events.envelope import Actor

RecentSessions: TypeAlias = tuple[str, ...]

_REMEMBERED = 32


def daily_subject_id(account_id: str, time: datetime) -> str:
    """Each day has a subject of its own, so that signing in never reads years of earlier sign-ins."""
    return f"{account_id}-{time:%Y-%m-%d}"


def decide(sign_in: SignedIn, recent: RecentSessions | None, actor: Actor) -> list[Event]:
    return [] if sign_in.session_id in (recent or ()) else [sign_in]


def evolve(recent: RecentSessions | None, events: Iterable[Event], at: datetime) -> RecentSessions:
    sessions = (event.session_id for event in events if isinstance(event, SignedIn))
    return (*(recent or ()), *sessions)[-_REMEMBERED:]
