"""The `[quotas]` tables."""

from pydantic import Field

from minutebook_settings.fields import Strings, Table


class Limits(Table):
    requests_per_minute: int | None = Field(None, ge=1)
    concurrent_replies: int | None = Field(None, ge=1)
    tokens_per_day: int | None = Field(None, ge=0)
    tokens_per_month: int | None = Field(None, ge=0)
    cost_per_day: float | None = Field(None, ge=0)
    cost_per_month: float | None = Field(None, ge=0)
    models: Strings | None = None


class QuotaSettings(Table):
    """`person` and `key` apply to each person and each key. A table in `people` or `keys` takes their place."""

    person: Limits = Limits()
    key: Limits = Limits()
    people: dict[str, Limits] = Field(default_factory=dict)
    keys: dict[str, Limits] = Field(default_factory=dict)

    @property
    def tables(self) -> list[Limits]:
        return [self.person, self.key, *self.people.values(), *self.keys.values()]
