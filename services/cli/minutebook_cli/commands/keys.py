"""`minutebook keys`."""

import json
from urllib.parse import quote

from cyclopts import App

from minutebook_cli.client.api import Api
from minutebook_cli.commands.flags import Config, Data, Json, Port, Url
from minutebook_cli.terminal import note, print_table
from minutebook_events.account import AccountRole
from minutebook_settings import load

app = App(name="keys", help="Make, list and revoke API keys.")


@app.command
def create(
    name: str,
    *,
    role: AccountRole | None = None,
    label: str | None = None,
    person_header: str | None = None,
    as_json: Json = False,
    config: Config = None,
    data: Data = None,
    port: Port = None,
    url: Url = None,
) -> None:
    """Make a key. It is shown this once.

    Args:
        name: The name, email or id of the user that it acts for. A new name makes a new user.
        role: A new account's role; user unless set.
        label: What the key is for.
        person_header: Trust the key to name the real person in this header.
    """
    api = Api(load(config=config, data=data, port=port), url)
    made = api.call("POST", "/keys", name=name, role=role, label=label, person_header=person_header)
    print(json.dumps(made, indent=2) if as_json else made["key"], flush=True)
    if not as_json:
        note(f"This is the key {made['id']} of {made['name']} ({made['role']}). It will not be shown again.")


@app.command(name="list")
def list_keys(
    *, as_json: Json = False, config: Config = None, data: Data = None, port: Port = None, url: Url = None
) -> None:
    """List the keys, without their secrets."""
    keys = Api(load(config=config, data=data, port=port), url).call("GET", "/keys")["data"]
    if as_json:
        print(json.dumps(keys, indent=2))
        return
    rows = (
        (key["id"], key["name"], key["role"], key["label"], _day(key["created_at"]), _day(key["revoked_at"]))
        for key in keys
    )
    print_table(("ID", "ACCOUNT", "ROLE", "LABEL", "CREATED", "REVOKED"), rows)


@app.command
def revoke(
    id: str, *, as_json: Json = False, config: Config = None, data: Data = None, port: Port = None, url: Url = None
) -> None:
    """Revoke a key, on every gateway.

    Args:
        id: The key's id, as `keys list` shows it.
    """
    key = Api(load(config=config, data=data, port=port), url).call("DELETE", f"/keys/{quote(id, safe='')}")
    print(json.dumps(key, indent=2) if as_json else f"Revoked {key['id']}.")


def _day(time: str | None) -> str | None:
    return time and time.partition("T")[0]
