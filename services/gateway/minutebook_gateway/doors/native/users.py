"""Listing, making, changing and removing users."""

from datetime import datetime

from litestar import Router, delete, get, patch, post
from litestar.params import FromPath, FromQuery
from pydantic import BaseModel, Field

from minutebook_events.account import Account, AccountRole
from minutebook_gateway.core.accounts.fields import Email, Name, Password
from minutebook_gateway.web.request import GatewayRequest, require_role


class NewUser(BaseModel):
    name: Name
    email: Email
    password: Password | None = Field(None, description="Without one, the user gets in by key alone.")
    role: AccountRole = "user"


class UserChange(BaseModel, extra="forbid"):
    role: AccountRole | None = None
    password: Password | None = Field(None, description="Ends the user's sessions. Their keys stay.")


class UserInfo(BaseModel):
    id: str
    name: str
    email: str | None
    role: AccountRole
    has_password: bool
    identity: str | None = Field(description="The issuer and the subject, for a user of an identity provider.")
    created_at: datetime
    removed_at: datetime | None

    @classmethod
    def of(cls, account: Account) -> "UserInfo":
        return cls(has_password=account.argon2 is not None, **vars(account))


class UserList(BaseModel):
    data: list[UserInfo]


@get()
async def list_users(request: GatewayRequest, removed: FromQuery[bool] = False) -> UserList:
    """For admins and auditors. With `removed`, removed users too."""
    accounts = await request.gateway.users.all(request.user, removed=removed)
    return UserList(data=[UserInfo.of(account) for account in accounts])


@get("/{user:str}")
async def read_user(request: GatewayRequest, user: FromPath[str]) -> UserInfo:
    """For admins and auditors. Here and below, `user` is an id, an email or a name."""
    return UserInfo.of(await request.gateway.users.find(request.user, user))


@post(guards=[require_role("admin")])
async def create_user(request: GatewayRequest, data: NewUser) -> UserInfo:
    """For admins."""
    return UserInfo.of(await request.gateway.users.add(request.user, data.name, data.email, data.password, data.role))


@patch("/{user:str}", guards=[require_role("admin")])
async def change_user(request: GatewayRequest, user: FromPath[str], data: UserChange) -> UserInfo:
    """For admins."""
    return UserInfo.of(await request.gateway.users.update(request.user, user, data.role, data.password))


@delete("/{user:str}", status_code=200)
async def remove_user(request: GatewayRequest, user: FromPath[str]) -> UserInfo:
    """For admins. The user's keys and sessions end, and their chats stay in the record."""
    return UserInfo.of(await request.gateway.users.remove(request.user, user))


router = Router("/users", route_handlers=[list_users, read_user, create_user, change_user, remove_user], tags=["Users"])
