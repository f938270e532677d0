"""`minutebook hold`."""

from functools import partial

from cyclopts import App

from minutebook_audit.custody import holds
from minutebook_audit.desk import Desk
from minutebook_cli.commands.flags import Account, Config, Data, Json, Person, Reason
from minutebook_cli.record.desk import asked, at_the_desk
from minutebook_cli.terminal import counted, print_json, print_result, print_table
from minutebook_settings import load

app = App(name="hold", help="Place, list and release legal holds, which block erasure and expiry.")


@app.default
def place(
    chat: str | None = None,
    /,
    *,
    account: Account = None,
    person: Person = None,
    reason: Reason = "",
    as_json: Json = False,
    config: Config = None,
    data: Data = None,
) -> None:
    """Hold a chat, or every chat of an account or a person, future ones too.

    Args:
        chat: A chat's id.
    """
    wanted = asked(holds.PlaceHold, chat=chat, account=account, person=person, reason=reason)
    hold = at_the_desk(load(config=config, data=data), partial(holds.place_hold, asked=wanted))
    covers = counted(hold.chats, "chat") + " now." if hold.chats else "no chat now, so check the spelling."
    print_result(hold, f"Placed {hold.id} on {hold.name}. It covers {covers}", as_json=as_json)


@app.command(name="list")
def list_holds(*, as_json: Json = False, config: Config = None, data: Data = None) -> None:
    """List the holds that stand."""
    standing = at_the_desk(load(config=config, data=data), _with_who_placed_them)
    if as_json:
        return print_json([hold for hold, _ in standing])
    rows = ((hold.id, hold.name, f"{hold.chats:,}", hold.placed_at.date(), by, hold.reason) for hold, by in standing)
    return print_table(("ID", "ON", "CHATS", "PLACED", "BY", "REASON"), rows)


@app.command
def release(
    id: str, /, *, reason: Reason = "", as_json: Json = False, config: Config = None, data: Data = None
) -> None:
    """Release a hold. What it kept past its retention period will expire.

    Args:
        id: The hold's id, as `hold list` shows it, or its chat's.
    """
    why = asked(holds.PlaceHold, reason=reason).reason
    hold = at_the_desk(load(config=config, data=data), lambda desk: holds.release_hold(desk, id, why))
    print_result(hold, f"Released {hold.id}.", as_json=as_json)


async def _with_who_placed_them(desk: Desk) -> list[tuple[holds.HoldCard, str]]:
    return [(hold, desk.name_of(hold.by.id) or hold.by.id) for hold in await holds.list_holds(desk)]
