"""Making, listing and revoking API keys."""

from datetime import datetime
from typing import Annotated

from litestar import Router, delete, get, post
from litestar.params import FromPath
from pydantic import BaseModel, Field, StringConstraints

from minutebook_events.account import Account, AccountRole, Key
from minutebook_gateway.web.call import Call

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class NewKey(BaseModel):
    name: _Name = Field(description="The account's name, in any letter case. A new name makes a new account.")
    role: AccountRole | None = None
    label: _Name | None = None


class KeyCard(BaseModel):
    id: str
    account: str
    name: str
    role: AccountRole
    label: str | None
    created_at: datetime
    revoked_at: datetime | None

    @classmethod
    def of(cls, account: Account, key: Key) -> "KeyCard":
        return cls(account=account.id, name=account.name, role=account.role, **dict(key))


class IssuedKey(KeyCard):
    key: str = Field(description="Shown this once. Only its hash is stored.")


class KeyCards(BaseModel):
    data: list[KeyCard]


@post()
async def create_key(request: Call, data: NewKey) -> IssuedKey:
    """For admins."""
    account, key, secret = await request.gateway.access.issue(request.user, data.name, data.role, data.label)
    return IssuedKey(key=secret, **dict(KeyCard.of(account, key)))


@get()
async def list_keys(request: Call) -> KeyCards:
    """The caller's keys or, for an admin, everyone's."""
    return KeyCards(data=[KeyCard.of(*held) for held in await request.gateway.access.keys(request.user)])


@delete("/{key_id:str}", status_code=200)
async def revoke_key(request: Call, key_id: FromPath[str]) -> KeyCard:
    """Revokes one of the caller's keys or, for an admin, anyone's."""
    return KeyCard.of(*await request.gateway.access.revoke(request.user, key_id))


router = Router("/keys", route_handlers=[create_key, list_keys, revoke_key], tags=["Keys"])
