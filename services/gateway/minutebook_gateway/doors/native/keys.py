"""Making, listing and revoking API keys."""

from datetime import datetime
from typing import Annotated

from litestar import Router, delete, get, post
from litestar.params import FromPath
from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from minutebook_events.account import Account, AccountRole, ApiKey
from minutebook_events.envelope import Actor
from minutebook_gateway.core.accounts.fields import Name
from minutebook_gateway.web.request import GatewayRequest

_CREDENTIAL_HEADERS = {"authorization", "proxy-authorization", "x-api-key", "cookie"}


def _no_credential(header: str) -> str:
    if header.lower() in _CREDENTIAL_HEADERS:
        raise ValueError("this header holds a credential, which must not go into the record")
    return header


_Header = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,100}$"), AfterValidator(_no_credential)]


class NewKey(BaseModel):
    name: Name | None = Field(None, description="A user's name, email or id; else the caller. A new name makes a user.")
    role: AccountRole | None = Field(None, description="A new user's role.")
    label: Name | None = None
    person_header: _Header | None = Field(None, description="The header in which this key may name the real person.")


class KeyInfo(BaseModel):
    id: str
    account: str
    name: str
    role: AccountRole
    label: str | None
    person_header: str | None
    maker: str | None = Field(description="The account that made it, if another did. Reads with it are its looks.")
    created_at: datetime
    revoked_at: datetime | None

    @classmethod
    def of(cls, request: GatewayRequest, account: Account, key: ApiKey) -> "KeyInfo":
        grant = request.gateway.authenticator.directory.grant_behind(
            Actor(kind="account", id=account.id, key_id=key.id)
        )
        maker = grant.maker if grant else None
        return cls(account=account.id, name=account.name, role=account.role, maker=maker, **dict(key))


class IssuedKey(KeyInfo):
    key: str = Field(description="Shown this once. Only its hash is stored.")


class KeyList(BaseModel):
    data: list[KeyInfo]


@post()
async def create_key(request: GatewayRequest, data: NewKey) -> IssuedKey:
    """Anyone who is signed in may make a key of their own. Only an admin may name a user, or trust a header."""
    keys = request.gateway.authenticator.keys
    account, key, secret = await keys.issue(request.user, data.name, data.role, data.label, data.person_header)
    return IssuedKey(key=secret, **dict(KeyInfo.of(request, account, key)))


@get()
async def list_keys(request: GatewayRequest) -> KeyList:
    """The caller's keys or, for an admin, everyone's."""
    keys = await request.gateway.authenticator.keys.visible_to(request.user)
    return KeyList(data=[KeyInfo.of(request, *held) for held in keys])


@delete("/{key_id:str}", status_code=200)
async def revoke_key(request: GatewayRequest, key_id: FromPath[str]) -> KeyInfo:
    """Revokes one of the caller's keys or, for an admin, anyone's."""
    return KeyInfo.of(request, *await request.gateway.authenticator.keys.revoke(request.user, key_id))


router = Router("/keys", route_handlers=[create_key, list_keys, revoke_key], tags=["Keys"])
