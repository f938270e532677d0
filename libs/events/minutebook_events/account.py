"""An account: who may own chats, and the keys that act for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import Clear, Event, Value
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal, not_found

AccountRole: TypeAlias = Literal["admin", "user"]


class AccountCreated(Event):
    account_id: Clear[str]
    role: Clear[AccountRole]
    name: str


class KeyIssued(Event):
    key_id: Clear[str]
    sha256: str
    label: str | None = None


class KeyRevoked(Event):
    key_id: Clear[str]


AccountEvent: TypeAlias = AccountCreated | KeyIssued | KeyRevoked


class Key(Value):
    id: str
    sha256: str
    label: str | None
    created_at: datetime
    revoked_at: datetime | None = None


class Account(Value):
    id: str
    name: str
    role: AccountRole
    keys: dict[str, Key] = Field(default_factory=dict)


@dataclass(frozen=True)
class EnsureAccount:
    """With no `role`, a new account is a user and an existing one stays as it is."""

    account_id: str
    name: str
    role: AccountRole | None = None


@dataclass(frozen=True)
class IssueKey:
    key_id: str
    sha256: str
    label: str | None = None


@dataclass(frozen=True)
class RevokeKey:
    key_id: str


AccountCommand: TypeAlias = EnsureAccount | IssueKey | RevokeKey


def decide(command: AccountCommand, account: Account | None, actor: Actor) -> list[Event]:
    match command, account:
        case EnsureAccount(), None:
            return [AccountCreated(account_id=command.account_id, name=command.name, role=command.role or "user")]
        case EnsureAccount(role=role), Account() if role not in (None, account.role):
            message = f"{account.name!r} already has the role {account.role!r}."
            raise Refusal("invalid_request", message, param="role")
        case IssueKey(), Account() if command.key_id not in account.keys:
            return [KeyIssued(**vars(command))]
        case IssueKey() | RevokeKey(), _ if account is None or command.key_id not in account.keys:
            raise not_found("key", command.key_id)
        case RevokeKey(), Account() if account.keys[command.key_id].revoked_at is None:
            return [KeyRevoked(key_id=command.key_id)]
    return []


def evolve(account: Account | None, events: Iterable[Event], at: datetime) -> Account | None:
    for event in events:
        match event, account:
            case AccountCreated(), _:
                account = Account(id=event.account_id, name=event.name, role=event.role)
            case KeyIssued(), Account():
                account = _with(account, Key(id=event.key_id, sha256=event.sha256, label=event.label, created_at=at))
            case KeyRevoked(), Account():
                account = _with(account, account.keys[event.key_id].model_copy(update={"revoked_at": at}))
    return account


def _with(account: Account, key: Key) -> Account:
    return account.model_copy(update={"keys": account.keys | {key.id: key}})
