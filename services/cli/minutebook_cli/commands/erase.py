"""`minutebook erase`, `expire` and `erasures`."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cyclopts import App

from minutebook_audit import erasing, erasure_list, retention
from minutebook_audit.desk import Desk
from minutebook_cli.commands.flags import Config, Data, Json
from minutebook_cli.desk import (
    Account,
    DryRun,
    Person,
    Yes,
    asked,
    at_the_desk,
    counted,
    print_json,
    require_yes,
)
from minutebook_cli.errors import CommandError
from minutebook_cli.terminal import harmless_json, print_table
from minutebook_settings import load

erasures = App(name="erasures", help="List every erasure, or apply such a list after a restore.")


def erase(
    chat: str | None = None,
    /,
    *,
    account: Account = None,
    person: Person = None,
    reason: str = "",
    copies: bool = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    config: Config = None,
    data: Data = None,
) -> None:
    """Erase a chat, an account or a person, for good.

    Args:
        chat: A chat's id.
        reason: Why. It stays readable for ever, so cite a ticket and name nobody.
        copies: Erase the clones and forks too, whoever owns them.
    """
    target = {"chat": chat, "account": account, "person": person}
    order = asked(erasing.Erase, reason=reason, copies=copies, dry_run=dry_run or not yes, **target)
    erasure = at_the_desk(load(config=config, data=data), partial(erasing.erase, asked=order), "Erasing chats")
    print_json(erasure) if as_json else _tell(erasure, copies)
    require_yes(yes, dry_run)


def _tell(erasure: erasing.Erasure, with_copies: bool) -> None:
    account = f" and the account {erasure.account_id}" if erasure.account_id else ""
    if erasure.tombstone and not (erasure.chats or account):
        print(f"It was erased already, on {erasure.tombstone.time:%Y-%m-%d}.")
    else:
        print(f"{_verb(erasure.dry_run)} {counted(erasure.chats, 'chat')}{account}.")
    if erasure.copies:
        print("These copies are among them:" if with_copies else "These copies stay. To erase them too, add --copies:")
        print_table(("CHAT", "KIND", "OF", "ACCOUNT"), (list(dict(copy).values()) for copy in erasure.copies))


def expire(
    *,
    days: float | None = None,
    hidden_days: float | None = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    config: Config = None,
    data: Data = None,
) -> None:
    """Erase the chats that are past their retention period.

    Args:
        days: Instead of the configured policies: every chat that has not changed for so long.
        hidden_days: The same, for the chats that their owners have deleted.
    """
    settings = load(config=config, data=data)
    order = asked(retention.Expire, days=days, hidden_days=hidden_days, dry_run=dry_run or not yes)
    expired = at_the_desk(settings, lambda desk: retention.expire(desk, order, settings.retention), "Expiring chats")
    if as_json:
        print_json(expired)
    else:
        summary = f"{_verb(expired.dry_run)} {counted(expired.chats, 'chat')}. Kept by a hold: {expired.held:,}."
        print(*expired.chat_ids, summary, sep="\n")
    require_yes(yes, dry_run)


@erasures.command(name="list")
def list_erasures(*, as_json: Json = False, config: Config = None, data: Data = None) -> None:
    """Print every tombstone, as JSON Lines. Keep a fresh copy beside your backups."""

    async def write(desk: Desk) -> None:
        async for line in await erasure_list.list_erasures(desk):
            sys.stdout.buffer.write(harmless_json(line.decode()).encode())

    at_the_desk(load(config=config, data=data), write)


@erasures.command
def apply(
    file: Path,
    /,
    *,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    config: Config = None,
    data: Data = None,
) -> None:
    """Erase whatever of a list a restored backup has brought back.

    Args:
        file: What `erasures list` printed.
    """
    if file.exists() and not file.is_file():
        raise CommandError(f"{file} is not a plain file. The list is read twice: to check it, then to apply it.")
    work = partial(erasure_list.apply_erasures, lines=partial(_lines, file), dry_run=dry_run or not yes)
    applied = at_the_desk(load(config=config, data=data), work, "Applying erasures")
    if as_json:
        print_json(applied)
    else:
        what = f"{counted(applied.chats, 'chat')} and {counted(applied.accounts, 'account')}"
        print(f"{_verb(applied.dry_run)} {what}, of {applied.listed:,} listed.")
    require_yes(yes, dry_run)
    if applied.held:
        raise CommandError(f"A hold keeps {applied.held:,} of them. Release it, and apply the list again.")


def _lines(file: Path) -> Iterator[bytes]:
    with file.open("rb") as lines:
        yield from lines


def _verb(dry_run: bool) -> str:
    return "Would erase" if dry_run else "Erased"
