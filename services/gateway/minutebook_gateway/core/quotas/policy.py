"""Which of the configured limits apply to a caller."""

from collections.abc import Iterable
from typing import NamedTuple

from minutebook_events.account import Account, account_of
from minutebook_events.audit.people import pseudonym
from minutebook_events.envelope import Actor
from minutebook_events.quota.holders import QuotaHolder, holders_of
from minutebook_events.quota.rules import SPENDING_LIMITS
from minutebook_log.account_directory import AccountDirectory, normalise_name
from minutebook_settings import ConfigError, Settings, find_model
from minutebook_settings.quotas import Limits


class Quota(NamedTuple):
    holder: QuotaHolder
    limits: dict[str, float]
    models: set[str] | None

    @property
    def limits_spending(self) -> bool:
        return not SPENDING_LIMITS.isdisjoint(self.limits)

    @property
    def whose(self) -> str:
        return {"key": "This key's", "account": "This account's", "person": "This person's"}[self.holder.kind]


class QuotaPolicy:
    def __init__(self, settings: Settings, directory: AccountDirectory, secret: bytes) -> None:
        check_allowed_models(settings)
        self._settings, self._models = settings.quotas, settings.models
        self._directory, self._secret = directory, secret
        self._people = {normalise_name(name): table for name, table in self._settings.people.items()}
        self.is_empty = all(table == Limits() for table in self._settings.tables)
        self.has_numeric_limits = any(_numbers(table) for table in self._settings.tables)

    def quotas_of(self, actor: Actor, person: str | None) -> list[Quota]:
        """Returns the quotas that apply to an actor. `person` is the one named in the request's body."""
        account, person = self._directory.get(account_of(actor.id)), actor.person or person
        holders = holders_of(actor, pseudonym(self._secret, person) if person else None, account)
        return self.quotas_for(holders, person)

    def quotas_for(self, holders: Iterable[QuotaHolder], person: str | None) -> list[Quota]:
        tables = ((holder, self._table_for(holder, person)) for holder in holders)
        return [Quota(holder, _numbers(table), self._allowed_by(table)) for holder, table in tables]

    def _table_for(self, holder: QuotaHolder, person: str | None) -> Limits:
        if holder.kind == "key":
            return self._settings.keys.get(holder.id, self._settings.key)
        names = holder.id, (person or "") if holder.kind == "person" else _handle_of(self._directory.get(holder.id))
        return next(
            (self._people[name] for name in map(normalise_name, names) if name in self._people), self._settings.person
        )

    def _allowed_by(self, table: Limits) -> set[str] | None:
        return None if table.models is None else {find_model(self._models, name) or name for name in table.models}


def check_allowed_models(settings: Settings) -> None:
    for name in {name for table in settings.quotas.tables for name in table.models or ()}:
        if find_model(settings.models, name) is None:
            raise ConfigError(f"Bad configuration: [quotas] allows the model {name!r}, which is not configured.")


def _numbers(table: Limits) -> dict[str, float]:
    return {name: value for name, value in table if name != "models" and value is not None}


def _handle_of(account: Account | None) -> str:
    """Returns the name that quotas match on.

    It is never one that its owner chose, and could have copied from someone with a larger quota.
    """
    if account is None:
        return ""
    return account.email or ("" if account.identity else account.name)
