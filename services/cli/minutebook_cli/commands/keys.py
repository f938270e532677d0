"""`minutebook keys`."""

from urllib.parse import quote

from cyclopts import App

from minutebook_cli.commands.flags import Json
from minutebook_cli.commands.remote import LOCAL, GatewayFlags
from minutebook_cli.terminal import note, print_json, print_result, print_table
from minutebook_events.account import AccountRole

app = App(name="keys", help="Make, list and revoke API keys.")


@app.command(alias="add")
def create(
    user: str,
    /,
    *,
    role: AccountRole | None = None,
    label: str | None = None,
    person_header: str | None = None,
    as_json: Json = False,
    remote: GatewayFlags = LOCAL,
) -> None:
    """Make a key. It is shown this once.

    Args:
        user: The name, email or id of the user that it acts for. A new name makes a new user.
        role: A new user's role; user unless set.
        label: What the key is for.
        person_header: Trust the key to name the real person in this header.
    """
    made = remote.as_admin().call("POST", "/keys", name=user, role=role, label=label, person_header=person_header)
    print_result(made, made["key"], as_json=as_json)
    if not as_json:
        note(f"This is the key {made['id']} of {made['name']} ({made['role']}). It will not be shown again.")


@app.command(name="list")
def list_keys(*, as_json: Json = False, remote: GatewayFlags = LOCAL) -> None:
    """List the keys, without their secrets."""
    keys = remote.as_admin().call("GET", "/keys")["data"]
    if as_json:
        print_json(keys)
        return
    rows = (
        (key["id"], key["name"], key["role"], key["label"], _day(key["created_at"]), _day(key["revoked_at"]))
        for key in keys
    )
    print_table(("ID", "USER", "ROLE", "LABEL", "CREATED", "REVOKED"), rows)


@app.command
def revoke(id: str, /, *, as_json: Json = False, remote: GatewayFlags = LOCAL) -> None:
    """Revoke a key, on every gateway.

    Args:
        id: The key's id, as `keys list` shows it.
    """
    key = remote.as_admin().call("DELETE", f"/keys/{quote(id, safe='')}")
    print_result(key, f"Revoked {key['id']}.", as_json=as_json)


def _day(time: str | None) -> str | None:
    return time and time.partition("T")[0]
