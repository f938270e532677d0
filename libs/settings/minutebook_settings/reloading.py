"""Which settings a reload applies, and which need a restart."""

from minutebook_settings.schema import Settings

RELOADED = ("models", "quotas", "guardrails")


def with_reloaded(running: Settings, fresh: Settings) -> Settings:
    return running.model_copy(update={name: getattr(fresh, name) for name in RELOADED})


def needing_restart(running: Settings, fresh: Settings) -> list[str]:
    """The dotted names of the other settings that differ."""
    old, new = (each.model_dump(exclude={*RELOADED}) for each in (running, fresh))
    names: list[str] = []
    for name, was in old.items():
        if isinstance(was, dict):
            names += (f"{name}.{key}" for key in was | new[name] if was.get(key) != new[name].get(key))
        elif was != new[name]:
            names.append(name)
    return names
