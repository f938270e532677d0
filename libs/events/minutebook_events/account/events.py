"""The facts of an account, as the record keeps them."""

from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import Clear, Event

AccountRole: TypeAlias = Literal["admin", "user", "auditor", "pending"]
SignInMethod: TypeAlias = Literal["password", "oidc"]


class AccountCreated(Event):
    account_id: Clear[str]
    role: Clear[AccountRole]
    name: str
    email: str | None = None
    identity: str | None = Field(None, description="Who it is to an identity provider: the issuer and the subject.")


class RoleChanged(Event):
    role: Clear[AccountRole]
    as_of: datetime | None = Field(None, description="When the identity provider issued the token that says so.")


class PasswordSet(Event):
    """Ends every session that began before it."""

    password_hash: str


class KeyIssued(Event):
    key_id: Clear[str]
    sha256: str
    label: str | None = None
    person_header: str | None = Field(None, description="The header in which this key may name the real person.")
    personal: bool = Field(False, description="The account's one key that its owner can have shown again.")


class KeyRevoked(Event):
    key_id: Clear[str]


class SignedOut(Event):
    session_id: Clear[str]
    expires_at: datetime


class AccountRemoved(Event):
    """Nothing acts for it any more, and its email is free. Its chats stay in the record."""


class SignedIn(Event):
    """Kept in subjects beside the account's, which gateways need not read."""

    account_id: Clear[str]
    session_id: Clear[str]
    method: SignInMethod


class HandleReserved(Event):
    """The email, name or identity whose keyed hash names this subject now belongs to this account."""

    account_id: Clear[str]


_Standing: TypeAlias = AccountCreated | RoleChanged | AccountRemoved
AccountEvent: TypeAlias = _Standing | PasswordSet | KeyIssued | KeyRevoked | SignedOut | SignedIn | HandleReserved
