"""`minutebook users`."""

import json
import secrets
import sys
from dataclasses import dataclass
from getpass import getpass
from typing import Annotated, Any, TypeAlias
from urllib.parse import quote

from cyclopts import App, Parameter

from minutebook_cli.client.api import Api
from minutebook_cli.commands.flags import Config, Data, Json, Port, Url
from minutebook_cli.errors import CommandError
from minutebook_cli.terminal import harmless, note, print_table
from minutebook_events.account import AccountRole
from minutebook_settings import load

app = App(name="users", help="Add, list, change and remove users.")

User: TypeAlias = Annotated[str, Parameter(help="The user's email, name or id.")]
AskPassword: TypeAlias = Annotated[
    bool, Parameter(help="Ask for the password, or read it from standard input, in place of making one up.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Common:
    as_json: Json = False
    config: Config = None
    data: Data = None
    port: Port = None
    url: Url = None

    def call(self, method: str, path: str, **body: Any) -> Any:
        api = Api(load(config=self.config, data=self.data, port=self.port), self.url)
        return api.call(method, f"/users{path}", **body)

    def report(self, answer: Any, sentence: str) -> None:
        print(json.dumps(answer, indent=2) if self.as_json else harmless(sentence), flush=True)


_DEFAULTS = Common()


@app.command(alias="create")
def add(
    email: str,
    *,
    name: str | None = None,
    role: AccountRole = "user",
    ask_password: AskPassword = False,
    common: Common = _DEFAULTS,
) -> None:
    """Add a user, and print their password, this once.

    Args:
        email: What they sign in with.
        name: What to call them; the email up to its @ unless set.
        role: What they may do.
    """
    password = _password(ask_password)
    user = common.call("POST", "", name=name or email.partition("@")[0], email=email, role=role, password=password)
    _tell(common, user, f"Added {user['email']} ({user['role']}) as {user['id']}.", None if ask_password else password)


@app.command(name="list")
def list_users(*, removed: bool = False, common: Common = _DEFAULTS) -> None:
    """List the users.

    Args:
        removed: Also list those who have been removed.
    """
    users = common.call("GET", "?removed=true" if removed else "")["data"]
    if common.as_json:
        common.report(users, "")
        return
    rows = (
        (user["id"], user["name"], user["email"], "removed" if user["removed_at"] else user["role"]) for user in users
    )
    print_table(("ID", "NAME", "EMAIL", "ROLE"), rows)


@app.command
def role(user: User, role: AccountRole, *, common: Common = _DEFAULTS) -> None:
    """Give a user another role."""
    changed = common.call("PATCH", _path(user), role=role)
    common.report(changed, f"{changed['name']} now has the role {changed['role']}.")


@app.command
def password(user: User, *, ask_password: AskPassword = False, common: Common = _DEFAULTS) -> None:
    """Give a user a new password, and print it. Their sessions end."""
    new = _password(ask_password)
    changed = common.call("PATCH", _path(user), password=new)
    _tell(common, changed, f"{changed['name']} has a new password.", None if ask_password else new)


@app.command
def remove(user: User, *, common: Common = _DEFAULTS) -> None:
    """Remove a user. Their keys and sessions end, and their chats stay in the record."""
    removed = common.call("DELETE", _path(user))
    common.report(removed, f"Removed {removed['name']} ({removed['id']}).")


def _path(user: str) -> str:
    return f"/{quote(user, safe='', errors='replace')}"


def _password(ask: bool) -> str:
    """Never a flag, which other users of the host could see."""
    if not ask:
        return secrets.token_urlsafe(15)
    if not sys.stdin.isatty():
        return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
    if (typed := getpass("Password: ")) != getpass("Again: "):
        raise CommandError("The two passwords differ.")
    return typed


def _tell(common: Common, user: dict[str, Any], sentence: str, made_up: str | None) -> None:
    """A password that was made up is alone on standard output."""
    common.report(user | {"password": made_up} if made_up else user, made_up or sentence)
    if made_up and not common.as_json:
        note(f"{sentence} The password will not be shown again.")
