"""Lets in the holder of a token from the company's identity provider, and keeps their account in step with it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from cachetools import LRUCache

from minutebook_events.account import Account, AccountRole, ChangeRole, EnsureAccount
from minutebook_events.account.identity import Identity, check_groups_are_known, identity_of
from minutebook_events.base import JsonObject
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.core.accounts.caller import Caller
from minutebook_gateway.core.accounts.issuer import OidcIssuer
from minutebook_gateway.core.accounts.tokens import digest, expired_credential_error, invalid_credential_error
from minutebook_gateway.core.accounts.writer import AccountWriter
from minutebook_settings.accounts import OidcSettings

_PROVIDER = Actor(kind="service", id="oidc")


@dataclass(frozen=True)
class _VerifiedToken:
    caller: Caller
    checked_with: list[JsonObject]


class OidcAuthenticator:
    def __init__(self, registry: AccountWriter, settings: OidcSettings) -> None:
        self._registry, self._claim, self._issuer = registry, settings.groups_claim, OidcIssuer(settings)
        self._groups: dict[AccountRole, tuple[str, ...]] = {
            "admin": settings.admin_groups,
            "auditor": settings.auditor_groups,
            "user": settings.user_groups,
        }
        self._seen: LRUCache[str, _VerifiedToken] = LRUCache(16_384)

    async def caller(self, token: str) -> Caller:
        # Hashes only the signed part, since one token's signature can be encoded in many ways.
        session_id = f"session_{digest(token.rpartition('.')[0])[:24]}"
        await self._issuer.refresh_if_stale()
        if (seen := self._seen.get(digest(token))) and seen.checked_with is self._issuer.keys:
            account = self._registry.directory.get_unless_removed(seen.caller.account_id)
            if account is None or account.role == seen.caller.role:
                return seen.caller
        identity = identity_of(await self._issuer.claims_of(token), self._claim, self._groups)
        checked_with = self._issuer.keys
        caller = await self._signed_in(identity, session_id)
        self._seen[digest(token)] = _VerifiedToken(caller, checked_with)
        return caller

    def forget(self) -> None:
        self._seen.clear()

    async def _signed_in(self, identity: Identity, session_id: str) -> Caller:
        if identity.expires_at <= datetime.now(UTC):
            raise expired_credential_error()
        account = await self._account_of(identity)
        if account.role != identity.role:
            account = await self._registry.change(account.id, _PROVIDER, ChangeRole(identity.role, identity.issued_at))
        if account.role != identity.role:
            raise Refusal("invalid_api_key", "Your role has changed since this token was issued. Sign in again.")
        await self._registry.record_sign_in(account.id, session_id, "oidc")
        return Caller.of(account, "oidc", session_id, "", identity.expires_at)

    async def _account_of(self, identity: Identity) -> Account:
        """Finds the token's account, which is never a local one with the same email: whoever runs the provider could
        take that over.
        """
        await self._registry.directory.catch_up()
        ids = filter(None, (identity.former_id, identity.id))
        for account in (account for id in ids for account in self._registry.directory.with_identity(id)):
            if account.removed_at is None:
                check_groups_are_known(identity, account.role)
                return account
            if identity.issued_at <= account.removed_at:
                raise invalid_credential_error()
        check_groups_are_known(identity, None)
        account_id = await self._registry.reserve(_PROVIDER, "identity", identity.id)
        ensure = EnsureAccount(account_id, identity.name, email=identity.email, identity=identity.id)
        return await self._registry.change(account_id, _PROVIDER, ensure, ChangeRole(identity.role, identity.issued_at))
