"""Authorises and records a look at someone else's chats. If it cannot be recorded, it does not happen.

There is a second way: a slip in the data folder, which is recorded once the log takes writes again. It is for the host,
which most needs to look when the log is damaged or full, and for a maker's look, which is most often the owner reading.
"""

import asyncio
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex

from minutebook_audit.integrity.files import new_private_file
from minutebook_events.audit.looks import AskedLook, ChatSeen, How, LookEvent, Who, permitted
from minutebook_events.base import JsonObject, Value
from minutebook_events.catalog import read_event
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_log import Log


class _Slip(Value):
    actor: Actor
    type: str
    version: int
    fields: JsonObject


class Slips:
    """Looks that wait for the log, a file each. A crash may record one twice, and never loses one."""

    def __init__(self, data: Path) -> None:
        self._folder = data / "looks"

    def waiting(self) -> list[Path]:
        return sorted(self._folder.glob("*.json"))

    def leave(self, actor: Actor, event: AskedLook) -> None:
        now = datetime.now(UTC)
        reason = f"{event.reason} [Looked at {now:%Y-%m-%dT%H:%M:%SZ}, while the log took no writes.]".lstrip()
        fields = event.model_dump(mode="json") | {"reason": reason}
        slip = _Slip(actor=actor, type=type(event).__name__, version=event.version, fields=fields)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with new_private_file(self._folder / f"{now:%Y%m%dT%H%M%S%f}-{token_hex(4)}.json") as file:
            file.write(slip.model_dump_json().encode())

    async def hand_in(self, log: Log) -> None:
        """Those that the log still refuses go on waiting."""
        for path in self.waiting():
            try:
                slip = _Slip.model_validate_json(path.read_bytes())
                if isinstance(event := read_event(slip.type, slip.version, slip.fields), LookEvent):
                    await append(log, slip.actor, event)
                    path.unlink()
            except (FileNotFoundError, ValueError):  # Another command was quicker, or it is no slip.
                continue
            except Refusal:
                return


async def look(
    log: Log, who: Who, chat_id: str, owner: str, *, how: How, reason: str | None = None, slips: Slips | None = None
) -> None:
    await record(log, who, ChatSeen(chat_id=chat_id, owner=owner, how=how, reason=reason or ""), slips)


async def record(log: Log, who: Who, event: AskedLook, slips: Slips | None = None) -> None:
    for allowed in permitted(who, event):
        await append_or_leave(log, who.actor, allowed, slips)


async def append_or_leave(log: Log, actor: Actor, event: AskedLook, slips: Slips | None) -> None:
    try:
        await append(log, actor, event)
    except Refusal as refusal:
        if slips is None:
            raise
        try:
            await asyncio.to_thread(slips.leave, actor, event)
        except OSError:
            raise refusal from None


async def append(log: Log, actor: Actor, event: LookEvent) -> None:
    """Each day has a subject, so that a new process never has far to read before it can append."""
    await log.looks.execute(f"looks-{datetime.now(UTC):%Y-%m-%d}", actor, event)
