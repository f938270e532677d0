"""Signing in and out with a password. A session is its token: nothing is looked up or kept for it."""

import time
from dataclasses import dataclass
from datetime import datetime

from minutebook_events.account import Account, SetPassword, SignOut
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.core.accounts.caller import Caller
from minutebook_gateway.core.accounts.passwords import Passwords
from minutebook_gateway.core.accounts.tokens import TokenClaims, TokenSigner
from minutebook_gateway.core.accounts.writer import AccountWriter
from minutebook_gateway.core.ids import RequestIds
from minutebook_settings.accounts import AccountsSettings


@dataclass(frozen=True)
class Session:
    account: Account
    token: str
    expires_at: datetime | None


class Sessions:
    def __init__(
        self, registry: AccountWriter, passwords: Passwords, tokens: TokenSigner, settings: AccountsSettings
    ) -> None:
        self._registry, self._passwords, self._tokens = registry, passwords, tokens
        self._seconds = settings.session_hours * 3600

    async def sign_in(self, email: str, password: str, client: tuple[str, int] | None) -> Session:
        await self._registry.directory.catch_up()
        account = self._registry.directory.with_email(email)
        argon2, address = account.argon2 if account else None, client[0] if client else ""
        if not await self._passwords.verify(email, password, argon2, address) or not account:
            raise Refusal("invalid_api_key", "The email or the password is wrong.")
        return await self.begin(account)

    async def begin(self, account: Account, by: Actor | None = None) -> Session:
        """Starts a session for an account whose password has just been checked or set, by its owner unless `by` says
        otherwise.
        """
        assert account.argon2 is not None
        session_id = RequestIds().make("session")
        await self._registry.record_sign_in(account.id, session_id, "password", by)
        claims = TokenClaims(sub=account.id, sid=session_id, exp=round(time.time() + self._seconds))
        return Session(account, self._tokens.sign(claims, account.argon2), claims.expires_at)

    async def sign_out(self, by: Caller) -> None:
        if by.via not in ("session", "oidc") or not by.actor.key_id or not by.expires_at:
            raise Refusal("invalid_request", "This is a key, not a session. To end it, revoke it.")
        await self._registry.change(by.account_id, by.actor, SignOut(by.actor.key_id, by.expires_at))

    async def change_password(self, by: Caller, old: str, new: str) -> Account:
        """Changes the password, and ends every session, including the caller's."""
        self._passwords.refuse_short(new, "new_password")
        account = await self._registry.find(by.account_id)
        if not account.argon2:
            raise Refusal("invalid_request", "This account has no password.", param="password")
        if not await self._passwords.is_current(old, account.argon2):
            raise Refusal("invalid_request", "The current password is wrong.", param="password")
        command = SetPassword(await self._passwords.hashed(new), replacing=account.argon2)
        return await self._registry.change(account.id, by.actor, command)
