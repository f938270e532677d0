"""Who a bearer key is. Accounts are followed from the log, so a request needs no Postgres to get in."""

import asyncio
import hmac
import secrets
from contextlib import aclosing, suppress
from dataclasses import dataclass
from hashlib import sha256

from minutebook_events.account import Account, AccountRole, EnsureAccount, IssueKey, Key, RevokeKey, evolve
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal, not_found
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.core.storage import Storage
from minutebook_log import Log

_ACCOUNTS = "account.*"
_FIRST_ADMIN = "admin"
_CATCH_UP_WAIT = 10.0


@dataclass(frozen=True)
class Caller:
    actor: Actor
    is_admin: bool


class Access:
    def __init__(self, log: Log, storage: Storage, secret: bytes, admin_key: str | None) -> None:
        self._log, self._storage, self._secret = log, storage, secret
        self._admin_digest = _digest(admin_key) if admin_key else None
        self._admin = Caller(Actor(kind="account", id=self._account_id(_FIRST_ADMIN)), is_admin=True)
        self._accounts: dict[str, Account] = {}
        self._callers: dict[str, Caller] = {}
        self._position = 0
        self._moved = asyncio.Condition()

    async def make_first_admin(self) -> None:
        command = EnsureAccount(self._admin.actor.id, _FIRST_ADMIN, "admin")
        await self._log.accounts.execute(command.account_id, Actor(kind="service", id="gateway"), command)

    async def follow(self) -> None:
        async with aclosing(self._log.record.stream.scan(_ACCOUNTS, after=self._position)) as batches:
            async for batch in batches:
                for stored in batch:
                    entry = await self._log.record.entry(stored)
                    before = self._accounts.get(stored.subject.partition(".")[2])
                    if account := evolve(before, entry.events, entry.envelope.time):
                        self._learn(account)
                    self._position = stored.sequence
                async with self._moved:
                    self._moved.notify_all()

    def known(self, key: str) -> Caller | None:
        digest = _digest(key)
        if self._admin_digest and hmac.compare_digest(digest, self._admin_digest):
            return self._admin
        return self._callers.get(digest)

    async def caller(self, key: str | None) -> Caller:
        if not key:
            raise Refusal("invalid_api_key", "No key was sent. Send one as `Authorization: Bearer KEY`.")
        if self.known(key) is None:
            await self.catch_up()  # Another gateway may have made it a moment ago.
        if (caller := self.known(key)) is None:
            raise Refusal("invalid_api_key", "The API key is wrong, or has been revoked.")
        return caller

    async def issue(
        self, by: Caller, name: str, role: AccountRole | None, label: str | None
    ) -> tuple[Account, Key, str]:
        """Makes a key, and the named account if it is new. The key itself is given out this once."""
        _require_admin(by)
        self._storage.check()
        account_id, key_id, secret = self._account_id(name), Ids().make("key"), f"sk-{secrets.token_hex(16)}"
        commands = EnsureAccount(account_id, name, role), IssueKey(key_id, _digest(secret), label)
        account = (await self._log.accounts.execute(account_id, by.actor, *commands)).state
        assert account is not None
        return account, account.keys[key_id], secret

    async def keys(self, by: Caller) -> list[tuple[Account, Key]]:
        """An admin sees everyone's keys, and anyone else their own."""
        await self.catch_up()
        accounts = [account for account in self._accounts.values() if by.is_admin or account.id == by.actor.id]
        return [(account, key) for account in accounts for key in account.keys.values()]

    async def revoke(self, by: Caller, key_id: str) -> tuple[Account, Key]:
        account = next((account for account, key in await self.keys(by) if key.id == key_id), None)
        if account is None:
            raise not_found("key", key_id)
        await self._log.accounts.execute(account.id, by.actor, RevokeKey(key_id))
        await self.catch_up()
        return account, self._accounts[account.id].keys[key_id]

    def _account_id(self, name: str) -> str:
        """Comes from the name, so two gateways cannot make one name twice; is keyed, so it does not reveal the name."""
        if name.casefold() == _FIRST_ADMIN:
            return f"acct_{_FIRST_ADMIN}"  # Needs no key from the log, so it reads its chats even if that is lost.
        return Ids.derived(self._secret, "account", name.casefold()).make("acct")

    def _learn(self, account: Account) -> None:
        self._accounts[account.id] = account
        for key in account.keys.values():
            if key.revoked_at:
                self._callers.pop(key.sha256, None)
            else:
                actor = Actor(kind="account", id=account.id, key_id=key.id)
                self._callers[key.sha256] = Caller(actor, account.role == "admin")

    async def catch_up(self) -> None:
        last = await self._log.record.stream.last_sequence(_ACCOUNTS)
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_WAIT), self._moved:
                await self._moved.wait_for(lambda: self._position >= last)
                return
        raise Refusal("unavailable", "This gateway has not yet read the accounts from the log.", retry_after=2)


def _require_admin(caller: Caller) -> None:
    if not caller.is_admin:
        raise Refusal("forbidden", "Only an admin may do this.")


def _digest(key: str) -> str:
    return sha256(key.encode(errors="replace")).hexdigest()
