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
    return Identity(f"{claims['iss'].rstrip('/')} {claims['sub']}", name, email, role, issued_at, expires_at)


def role_of(member_of: Collection[str], groups: Mapping[AccountRole, Collection[str]]) -> AccountRole:
    """The first role that one of the groups gives. If no group is named for users, everyone is one."""
    everyone: AccountRole = "pending" if groups.get("user") else "user"
    return next((role for role, names in groups.items() if any(name in member_of for name in names)), everyone)


def _groups_in(claims: JsonObject, name: str) -> list[str]:
    """The claim's name may be a URL, or a path such as `realm_access.roles`."""
    found: Any = claims
    for step in [name] if name in claims else name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return [group for group in (found if isinstance(found, list) else [found]) if isinstance(group, str)]


def _line(value: Any) -> str:
    return _UNPRINTABLE.sub("", value).strip()[:_LONGEST_NAME] if isinstance(value, str) else ""
