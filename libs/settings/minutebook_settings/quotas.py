"""The `[quotas]` tables."""

from pydantic import Field

from minutebook_settings.fields import Strings, Table


class Limits(Table):
    """The limits of one person or key. A limit that is not set does not apply. Days and months are in UTC."""

    requests_per_minute: int | None = Field(None, ge=1)
    """How many requests may start a reply in any 60 seconds. Reads, refused requests and retries with an
    `Idempotency-Key` are not counted."""
    concurrent_replies: int | None = Field(None, ge=1)
    """How many replies may be queued or running. A request with `n = 3` counts as three, and a reply that waits for its
    user or client is not counted."""
    tokens_per_day: int | None = Field(None, ge=0)
    """The input and output tokens allowed in a day."""
    tokens_per_month: int | None = Field(None, ge=0)
    """The input and output tokens allowed in a month."""
    cost_per_day: float | None = Field(None, ge=0)
    """The cost allowed in a day, at each model's `price`. An unpriced model counts nothing towards it."""
    cost_per_month: float | None = Field(None, ge=0)
    """The cost allowed in a month."""
    models: Strings | None = None
    """The model names or aliases that may be used, of which the first is the default. Other models are left out of
    model lists, and asking for one gives `model_not_found`."""


class QuotaSettings(Table):
    """Limits on usage. `[quotas.person]` applies to each person and `[quotas.key]` to each API key. A table under
    `people` or `keys` replaces that default for one of them. See [quotas](quotas.md)."""

    person: Limits = Limits()
    key: Limits = Limits()
    people: dict[str, Limits] = Field(default_factory=dict)
    keys: dict[str, Limits] = Field(default_factory=dict)

    @property
    def tables(self) -> list[Limits]:
        return [self.person, self.key, *self.people.values(), *self.keys.values()]
