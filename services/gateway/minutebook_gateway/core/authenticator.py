"""Resolves a bearer key or token to its caller."""

import hmac
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from cachetools import LRUCache

from minutebook_audit.approvals.accounts import AccountGate
from minutebook_events.account import FIRST_ADMIN, Account, EnsureAccount, SignOut
from minutebook_events.account.state import guest_owner_id
from minutebook_events.audit.custody import ErasureFinished
from minutebook_events.audit.security import CredentialRefusal, NoCredential
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.core.accounts.caller import Caller as Caller
from minutebook_gateway.core.accounts.groups import GroupWriter
from minutebook_gateway.core.accounts.issuer import OidcIssuer
from minutebook_gateway.core.accounts.key_uses import KeyUses
from minutebook_gateway.core.accounts.keys import ApiKeys
from minutebook_gateway.core.accounts.oidc import OidcAuthenticator
from minutebook_gateway.core.accounts.open_requests import OpenRequests
from minutebook_gateway.core.accounts.provider_accounts import ProviderAccounts
from minutebook_gateway.core.accounts.session_activity import SessionActivity
from minutebook_gateway.core.accounts.sign_on import SingleSignOn
from minutebook_gateway.core.accounts.tokens import (
    PREFIX,
    TokenClaims,
    TokenSigner,
    digest,
    expired_credential_error,
    invalid_credential_error,
)
from minutebook_gateway.core.accounts.writer import AccountWriter
from minutebook_gateway.core.actor import GATEWAY
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.storage import StorageGuard
from minutebook_log import Log
from minutebook_log.account_directory import AccountDirectory
from minutebook_log.group_directory import GroupDirectory
from minutebook_runtime.concurrency import race, repeat
from minutebook_settings import Settings
from minutebook_views.queries import Views

_SAVE_EVERY = 2.0
_LONGEST_CREDENTIAL = 32 * 1024


class Authenticator:
    def __init__(
        self,
        log: Log,
        views: Views,
        storage: StorageGuard,
        secret: bytes,
        admin_hashes: Sequence[str],
        settings: Settings,
    ) -> None:
        self._log, self._secret = log, secret
        self._admin_hashes, self._admin_digest = admin_hashes, next(iter(admin_hashes), None)
        self._recent: LRUCache[str, Caller] = LRUCache(16_384)
        self.directory, self.tokens = AccountDirectory(log), TokenSigner(secret)
        self.watch = OpenRequests(self._may_go_on, self._end_of_streams)
        is_capped = settings.accounts.max_key_days is not None
        self.registry = AccountWriter(
            log, self.directory, self.watch, storage, secret, AccountGate(log, views), all_keys_expire=is_capped
        )
        self.groups = GroupWriter(log, self.registry, GroupDirectory(log, self.directory.changed))
        self.keys = ApiKeys(self.registry, self.groups.directory, self.tokens, storage, secret, settings.accounts)
        self.key_uses = KeyUses(log.bus, settings.nats.replicas)
        self.activity, self._allows_passwords = SessionActivity(log, settings), settings.accounts.passwords
        issuer, accounts = OidcIssuer(settings.oidc), ProviderAccounts(self.registry, self.groups, settings.oidc)
        self.provider_accounts = accounts
        self._oidc = OidcAuthenticator(self.registry, issuer, accounts) if settings.oidc.audience else None
        self.sign_on = SingleSignOn(issuer, accounts, settings.oidc, secret) if settings.oidc.client_id else None
        log.erasures.on(self._forget_the_erased)
        log.record.continuity.on_break(self._forget_sign_ins)

    async def make_first_admin(self) -> None:
        await self._log.accounts.execute(FIRST_ADMIN, GATEWAY, EnsureAccount(FIRST_ADMIN, "admin", "admin"))

    async def catch_up(self) -> None:
        await self.directory.catch_up()
        await self.groups.directory.catch_up()

    async def follow(self) -> None:
        await race(
            self.directory.follow(),
            self.groups.directory.follow(),
            self._notice_changes(),
            repeat(self.directory.save, _SAVE_EVERY),
        )

    async def _notice_changes(self) -> None:
        while await self.directory.changed.wait():
            self.directory.changed.clear()
            self._recent.clear()
            self.watch.close_revoked()

    async def caller(self, credential: str | None, user_agent: str = "", *, is_background: bool = False) -> Caller:
        """A request that a client makes by itself, in the background, does not keep a session from going idle."""
        if not credential:
            raise NoCredential
        if len(credential) > _LONGEST_CREDENTIAL:
            raise invalid_credential_error("unknown_key")
        if (caller := self._look_up(credential)) is None and self._oidc and _is_a_jwt(credential):
            caller = await self._oidc.caller(credential)
        if caller is None or not self.is_still_valid(caller):
            await self.catch_up()  # Another gateway may have made it, or reactivated its account, a moment ago.
            caller = self._look_up(credential) or caller
        if caller is None or not self.is_still_valid(caller):
            raise self._refusal_of(credential, caller)
        if caller.has_expired and caller.via != "key":
            raise expired_credential_error(caller.account_id, caller.actor.key_id)
        if (end := self._end_of_key(caller)) and end <= datetime.now(UTC):
            message = f"The API key expired at {end:%Y-%m-%dT%H:%M:%SZ}."
            raise CredentialRefusal(message, "expired", caller.account_id, caller.actor.key_id)
        if caller.via in ("key", "minted") and caller.actor.key_id:
            self.key_uses.note(caller.actor.key_id)
        if (confined_to := self._confinement_of(caller)) is not None:
            caller = replace(caller, confined_to=confined_to)
        if caller.via == "session":
            await self._end_if_idle(caller)
            if not is_background:
                self.activity.note(caller, user_agent)
        groups = self.groups.directory.of(self.directory.get(caller.account_id))
        return caller.in_groups(groups) if groups else caller

    def is_still_valid(self, caller: Caller) -> bool:
        """Whether a caller who was let in still has the rights that they came with."""
        if caller.account_id == FIRST_ADMIN and caller.basis == self._admin_digest:
            return True
        account = self.directory.get_unless_removed(caller.account_id)
        if account is None or account.deactivated_at or account.role == "pending" != caller.role:
            return False
        if caller.role in ("admin", "auditor") and caller.role != account.role:
            return False
        if caller.via in ("key", "minted"):
            held = self.directory.holder_of(caller.basis)
            if held is None or (caller.is_admin and held[1].is_limited):
                return False
            return account.group_id is None or bool(self.groups.directory.current.among([account.group_id]))
        if caller.actor.key_id in account.signed_out:
            return False
        is_allowed = self._allows_passwords or account.identity is not None
        return caller.via == "oidc" or (caller.basis == account.session_basis and is_allowed)

    def session_caller(self, claims: TokenClaims) -> Caller | None:
        if (account := self.directory.get_unless_removed(claims.sub)) is None:
            return None
        caller = Caller.of(account, "session", claims.sid or "", account.session_basis or "", claims.expires_at)
        return replace(caller, began_at=datetime.fromtimestamp(claims.began, UTC) if claims.began else None)

    async def _end_if_idle(self, caller: Caller) -> None:
        """Records the end, so that the session's open streams close on every gateway."""
        if caller.actor.key_id and caller.expires_at and await self.activity.is_idle(caller):
            with suppress(Refusal):
                await self.registry.change(caller.account_id, GATEWAY, SignOut(caller.actor.key_id, caller.expires_at))
            message = "The session has ended, since it was not used for too long."
            raise CredentialRefusal(message, "expired", caller.account_id, caller.actor.key_id)

    def why_cut_off(self, caller: Caller) -> Refusal:
        """For a request that `watch` has ended. If nothing else is wrong with its credential, its time ran out."""
        if self._may_go_on(caller):
            return CredentialRefusal(
                "The API key or token has expired.", "expired", caller.account_id, caller.actor.key_id
            )
        return self._refusal_of("", caller)

    def _refusal_of(self, credential: str, caller: Caller | None) -> Refusal:
        ids = (caller.account_id, caller.actor.key_id) if caller else self.directory.ids_of_key(digest(credential))
        if ids is None:
            return invalid_credential_error("unknown_key")
        account = self.directory.get(ids[0])
        return invalid_credential_error("deactivated" if account and account.deactivated_at else "revoked", *ids)

    def _may_go_on(self, caller: Caller) -> bool:
        """An auditor's export or replay must not outlast a change to their confinement."""
        return self.is_still_valid(caller) and caller.confined_to == self._confinement_of(caller)

    def _confinement_of(self, caller: Caller) -> tuple[str, ...] | None:
        account = self.directory.get(caller.account_id) if caller.role == "auditor" else None
        return account.memberships.confined_to if account else None

    def _end_of_streams(self, caller: Caller) -> datetime | None:
        return caller.expires_at if caller.via == "session" else self._end_of_key(caller)

    def _end_of_key(self, caller: Caller) -> datetime | None:
        """Returns when the caller's key expires, or the key that minted their token."""
        held = self.directory.holder_of(caller.basis)
        return held[1].ends_at(self.keys.longest_life) if held else None

    def _forget_the_erased(self, _: ErasureFinished) -> None:
        """Clears the cached callers, which may still name an erased account or person."""
        self._recent.clear()
        if self._oidc:
            self._oidc.forget()

    async def _forget_sign_ins(self) -> None:
        """Clears cached provider tokens, whose accounts the log may have lost. Such an account is then made again."""
        if self._oidc:
            self._oidc.forget()

    def _look_up(self, credential: str) -> Caller | None:
        hashed = digest(credential)
        # The cache is emptied a moment after the directory changes, which is a moment too late to rely on.
        if (caller := None if self.directory.changed.is_set() else self._recent.get(hashed)) is None:
            caller = self._by_key(hashed) or self._by_token(credential)
            if caller:
                self._recent[hashed] = caller
        return caller

    def _by_key(self, hashed: str) -> Caller | None:
        if any(hmac.compare_digest(hashed, accepted) for accepted in self._admin_hashes):
            return Caller(Actor(kind="account", id=FIRST_ADMIN), "admin", "admin", basis=self._admin_hashes[0])
        if (held := self.directory.holder_of(hashed)) is None:
            return None
        account, key = held
        caller = Caller.of(account, "key", key.id, hashed, key.ends_at(self.keys.longest_life))
        return replace(caller, role=account.role_through(key), person_header=key.person_header)

    def _by_token(self, token: str) -> Caller | None:
        if not token.startswith(PREFIX) or (read := self.tokens.read(token, self._basis_of)) is None:
            return None
        claims, basis = read
        if claims.user is None:
            return self.session_caller(claims)
        guest = RequestIds.from_key(self._secret, "guest", claims.sub, claims.user).make("guest")
        actor = Actor(kind="account", id=guest_owner_id(claims.sub, guest), key_id=claims.sid, person=claims.user)
        return Caller(actor, "user", claims.user, None, "minted", basis, claims.expires_at, door="chatkit")

    def _basis_of(self, claims: TokenClaims) -> str | None:
        account: Account | None = self.directory.get_unless_removed(claims.sub)
        if claims.user is None:
            return account.session_basis if account else None
        if claims.sid is None:
            return self._admin_digest if claims.sub == FIRST_ADMIN else None
        key = account.keys.get(claims.sid) if account else None
        return key.sha256 if key else None


def _is_a_jwt(credential: str) -> bool:
    return credential.count(".") == 2 and not credential.startswith(PREFIX)
