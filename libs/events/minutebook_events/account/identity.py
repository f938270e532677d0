"""Reads a user's identity and role from the claims of an identity provider's token."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from minutebook_events.account.events import AccountRole
from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_LONGEST_NAME = 256


@dataclass(frozen=True)
class Identity:
    id: str
    name: str
    email: str | None
    role: AccountRole
    issued_at: datetime
    expires_at: datetime
    former_id: str | None = None
    """The id that an account from an earlier version has, if that is another."""
    has_too_many_groups: bool = False
    """The token leaves its groups out, so `role` is only that of someone in no group."""


def identity_of(claims: JsonObject, groups_claim: str, groups: Mapping[AccountRole, Collection[str]]) -> Identity:
    email = None if claims.get("email_verified") in (False, "false") else _line(claims.get("email")).lower() or None
    name = _line(claims.get("name")) or _line(claims.get("preferred_username")) or email or _line(claims["sub"])
    try:
        issued_at, expires_at = (datetime.fromtimestamp(float(claims[time]), UTC) for time in ("iat", "exp"))
    except (OverflowError, OSError, ValueError):
        raise Refusal("invalid_api_key", "The token's times are not in seconds.") from None
    if not claims["sub"] or _UNPRINTABLE.search(claims["sub"]):
        raise Refusal("invalid_api_key", "The token's subject is empty, or cannot be printed.")
    role = role_of(_groups_in(claims, groups_claim), groups)
    issuer = claims["iss"].rstrip("/")
    id, former_id = f"{issuer} {claims['sub']}", None
    if _line(claims.get("tid")) and (object_id := _line(claims.get("oid"))):
        id, former_id = f"{issuer}#oid {object_id}", id  # Entra ID gives each application another `sub`.
    too_many = any(groups.values()) and _leaves_out_groups(claims, groups_claim)
    return Identity(id, name, email, role, issued_at, expires_at, former_id, too_many)


def check_groups_are_known(identity: Identity, current: AccountRole | None) -> None:
    """A token without its groups can neither confirm a role nor take it away. A plain user needs no group."""
    if identity.has_too_many_groups and (identity.role != "user" or current not in (None, "user")):
        message = (
            "You are in so many groups that your identity provider left them out of this token, so your role cannot be "
            "checked. An admin can have it send only the groups that are assigned to this application, or app roles."
        )
        raise Refusal("forbidden", message)


def role_of(member_of: Collection[str], groups: Mapping[AccountRole, Collection[str]]) -> AccountRole:
    """The first role that one of the groups gives. If no group is named for users, everyone is one."""
    everyone: AccountRole = "pending" if groups.get("user") else "user"
    return next((role for role, names in groups.items() if any(name in member_of for name in names)), everyone)


def _leaves_out_groups(claims: JsonObject, name: str) -> bool:
    elsewhere = claims.get("_claim_names")
    is_named = isinstance(elsewhere, dict) and name in elsewhere
    return name not in claims and (is_named or (name == "groups" and claims.get("hasgroups") in (True, "true")))


def _groups_in(claims: JsonObject, name: str) -> list[str]:
    """The claim's name may be a URL, or a path such as `realm_access.roles`."""
    found: Any = claims
    for step in [name] if name in claims else name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return [group for group in (found if isinstance(found, list) else [found]) if isinstance(group, str)]


def _line(value: Any) -> str:
    return _UNPRINTABLE.sub("", value).strip()[:_LONGEST_NAME] if isinstance(value, str) else ""
