"""A person behind a shared key. Their name is erased with their chats; their pseudonym stays, for holds and totals."""

import hmac
from collections.abc import Iterable

from minutebook_events.base import Event
from minutebook_events.chat.events import ChatCreated, ReplyStarted


def pseudonym(secret: bytes, name: str) -> str:
    """Derives a person's pseudonym.

    It is keyed, so that the record alone does not confirm a guess. Letter case and outer spaces are ignored.
    """
    plain = name.strip().casefold().encode(errors="replace")
    return f"person_{hmac.digest(secret, b'person ' + plain, 'sha256')[:12].hex()}"


def person_in(events: Iterable[Event]) -> str | None:
    return next((each.person for each in events if isinstance(each, ChatCreated | ReplyStarted) and each.person), None)
