"""What the record says of a reload of the config. It has names and no values, since any value may be a secret."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from minutebook_events.base import Clear, Event, Value
from minutebook_events.envelope import Actor


class TableChanges(Value):
    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()

    @classmethod
    def between(cls, old: Mapping[str, object], new: Mapping[str, object]) -> "TableChanges":
        return cls(
            added=tuple(name for name in new if name not in old),
            changed=tuple(name for name in new if name in old and new[name] != old[name]),
            removed=tuple(name for name in old if name not in new),
        )

    def __or__(self, other: "TableChanges") -> "TableChanges":
        return TableChanges(**{kind: tuple(dict.fromkeys(names + getattr(other, kind))) for kind, names in self})


class ConfigReloaded(Event):
    """The running services took their config's models, quotas and guardrails anew. It names what differed."""

    models: Clear[TableChanges] = TableChanges()
    default_model: Clear[str | None] = None
    quotas_changed: Clear[bool] = False
    guardrails: Clear[TableChanges] = TableChanges()

    def __or__(self, other: "ConfigReloaded") -> "ConfigReloaded":
        return ConfigReloaded(
            models=self.models | other.models,
            default_model=self.default_model or other.default_model,
            quotas_changed=self.quotas_changed or other.quotas_changed,
            guardrails=self.guardrails | other.guardrails,
        )


def decide(reloaded: ConfigReloaded, _: None, actor: Actor) -> list[Event]:
    return [reloaded]


def evolve(_: None, events: Iterable[Event], at: datetime) -> None:
    """No reload depends on an earlier one."""
