"""The facts of an account, as the record keeps them."""

from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import Clear, Event

AccountRole: TypeAlias = Literal["admin", "user", "auditor", "pending"]
SignInMethod: TypeAlias = Literal["password", "oidc"]


class AccountCreated(Event):
    """An account was created."""

    account_id: Clear[str]
    role: Clear[AccountRole]
    name: str
    email: str | None = None
    identity: str | None = Field(None, description="Who it is to an identity provider: the issuer and the subject.")


class RoleChanged(Event):
    """The account was given another role."""

    role: Clear[AccountRole]
    as_of: datetime | None = Field(None, description="When the identity provider issued the token that says so.")


class PasswordSet(Event):
    """The account's password was set, which ends every earlier session."""

    password_hash: str


class KeyIssued(Event):
    """An API key was created for the account. Only its hash is stored."""

    key_id: Clear[str]
    sha256: str
    label: str | None = None
    person_header: str | None = Field(None, description="The header in which this key may name the real person.")
    personal: bool = Field(False, description="The account's one key that its owner can have shown again.")


class KeyRevoked(Event):
    """One of the account's API keys was revoked."""

    key_id: Clear[str]


class SignedOut(Event):
    """One of the account's sessions was ended."""

    session_id: Clear[str]
    expires_at: datetime


class AccountRemoved(Event):
    """The account was removed. Its credentials stop working and its email is free. Its chats stay."""


class SignedIn(Event):
    """Someone signed in with a password, or used an identity provider's token for the first time."""

    account_id: Clear[str]
    session_id: Clear[str]
    method: SignInMethod


class HandleReserved(Event):
    """The email, name or identity whose keyed hash names this subject now belongs to this account."""

    account_id: Clear[str]


_Standing: TypeAlias = AccountCreated | RoleChanged | AccountRemoved
AccountEvent: TypeAlias = _Standing | PasswordSet | KeyIssued | KeyRevoked | SignedOut | SignedIn | HandleReserved
