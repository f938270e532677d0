"""API keys, and the short-lived tokens that a key mints for the users of its own product."""

import hmac
import secrets
import time
from dataclasses import replace
from datetime import datetime

from minutebook_events.account import (
    Account,
    AccountRole,
    ApiKey,
    EnsureAccount,
    IssueKey,
    RevokeKey,
    RevokePersonalKey,
)
from minutebook_events.account.credential_makers import may_be_shown
from minutebook_events.errors import Refusal, not_found
from minutebook_gateway.core.accounts.caller import Caller
from minutebook_gateway.core.accounts.tokens import TokenClaims, TokenSigner, digest
from minutebook_gateway.core.accounts.writer import AccountWriter
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.storage import StorageGuard
from minutebook_log.account_directory import normalise_name


class ApiKeys:
    def __init__(self, registry: AccountWriter, tokens: TokenSigner, storage: StorageGuard, secret: bytes) -> None:
        self._registry, self._tokens, self._storage, self._secret = registry, tokens, storage, secret

    async def issue(
        self, by: Caller, user: str | None, role: AccountRole | None, label: str | None, person_header: str | None
    ) -> tuple[Account, ApiKey, str]:
        """Makes a key for the caller, or for the named user, who is made if new. The key is given out this once."""
        if user or person_header:
            by.require("admin")
        _require_more_than_a_key(by)
        self._storage.check()
        account = await self._account_for(by, user)
        key_id, secret = RequestIds().make("key"), f"sk-{secrets.token_hex(16)}"
        commands = replace(account, role=role), IssueKey(key_id, digest(secret), label, person_header)
        holder = await self._registry.change(account.account_id, by.actor, *commands)
        return holder, holder.keys[key_id], secret

    async def visible_to(self, by: Caller) -> list[tuple[Account, ApiKey]]:
        """An admin sees everyone's keys, and anyone else their own."""
        await self._registry.directory.catch_up()
        accounts = self._registry.directory.all() if by.is_admin else [await self._registry.find(by.account_id)]
        return [(account, key) for account in accounts for key in account.keys.values()]

    async def revoke(self, by: Caller, key_id: str) -> tuple[Account, ApiKey]:
        account = next((account for account, key in await self.visible_to(by) if key.id == key_id), None)
        if account is None:
            raise not_found("key", key_id)
        if not account.removed_at:
            account = await self._registry.change(account.id, by.actor, RevokeKey(key_id))
        return account, account.keys[key_id]

    async def renew_personal(self, by: Caller) -> str:
        self._refuse_another_key(by)
        self._storage.check()
        secret = self._personal_secret(key_id := RequestIds().make("key"))
        await self._registry.change(by.account_id, by.actor, IssueKey(key_id, digest(secret), personal=True))
        return secret

    async def personal(self, by: Caller) -> str:
        self._refuse_another_key(by)
        if (key := (await self._registry.find(by.account_id)).personal_key) is None:
            raise Refusal("not_found", "You have no API key.")
        directory = self._registry.directory
        made_with = by.actor.model_copy(update={"key_id": key.id})
        if not may_be_shown(directory.grant_behind(made_with), to=directory.grant_behind(by.actor)):
            message = "You came in with a password or key from an admin, so this key is not shown. Make a new one."
            raise Refusal("conflict", message)
        return self._personal_secret(key.id)

    async def revoke_personal(self, by: Caller) -> None:
        self._refuse_another_key(by)
        await self._registry.change(by.account_id, by.actor, RevokePersonalKey())

    def mint(self, by: Caller, user: str, seconds: int) -> tuple[str, datetime]:
        if by.via != "key":
            raise Refusal("forbidden", "Only an API key may mint tokens.")
        claims = TokenClaims(sub=by.account_id, sid=by.actor.key_id, user=user, exp=round(time.time()) + seconds)
        return self._tokens.sign(claims, by.basis), claims.expires_at

    async def _account_for(self, by: Caller, user: str | None) -> EnsureAccount:
        if user is None:
            return EnsureAccount(by.account_id, by.name)
        await self._registry.directory.catch_up()
        if account := self._registry.directory.find(user):
            return EnsureAccount(account.id, account.name)
        if user.startswith("acct_"):
            raise not_found("user", user)
        email = normalise_name(user) if "@" in user else None
        account_id = await self._registry.reserve(by.actor, "email" if email else "name", normalise_name(user))
        return EnsureAccount(account_id, user, email=email)

    def _refuse_another_key(self, by: Caller) -> None:
        held = self._registry.directory.holder_of(by.basis)
        if not (held and held[1].personal):
            _require_more_than_a_key(by)

    def _personal_secret(self, key_id: str) -> str:
        """Derives the personal key each time that it is shown, so the log holds only its hash, as for any key."""
        return f"sk-{hmac.digest(self._secret, f'personal {key_id}'.encode(), 'sha256')[:16].hex()}"


def _require_more_than_a_key(by: Caller) -> None:
    """Refuses a caller who has only a key, which could otherwise evade revocation and quotas by making another."""
    if by.via == "key" and not by.is_admin:
        raise Refusal("forbidden", "Only an admin's key may make or read keys. Sign in, or ask an admin.")
