"""Runs a reload from the host, and words its outcome."""

from collections.abc import Iterator

from pydantic import BaseModel

from minutebook_cli.errors import FAILED, MISCONFIGURED
from minutebook_events.config_reloads import ConfigReloaded
from minutebook_events.envelope import Actor
from minutebook_log import Log
from minutebook_log.reload.coordinator import ReloadReport, reload_services
from minutebook_log.reload.messages import new_reload_id
from minutebook_settings import ConfigError, Settings


class ReloadOutcome(BaseModel):
    status: int
    lines: list[str]

    @classmethod
    def of(cls, report: ReloadReport) -> "ReloadOutcome":
        lines = ["Reloaded.", *(list(_changes(report.changes)) or ["No model, quota or guardrail has changed."])]
        if report.unserved:
            lines.append(f"No worker serves {', '.join(report.unserved)}.")
        if report.needs_restart:
            lines.append(f"These settings have changed too, and need a restart: {', '.join(report.needs_restart)}.")
        lines += (f"{failure} It still has the old config, so reload again." for failure in report.failures)
        return cls(status=FAILED if report.failures else 0, lines=lines)

    @classmethod
    def of_failure(cls, error: Exception) -> "ReloadOutcome":
        status = MISCONFIGURED if isinstance(error, ConfigError) else FAILED
        return cls(status=status, lines=[str(error), "Nothing was reloaded. The old config is still in force."])


async def reload_as(user: str, settings: Settings) -> ReloadReport:
    async with Log.open(settings.nats) as log:
        return await reload_services(log, Actor(kind="host", id=user), new_reload_id())


def _changes(changes: ConfigReloaded) -> Iterator[str]:
    for what, table in (("Models", changes.models), ("Guardrails", changes.guardrails)):
        yield from (f"{what} {how}: {', '.join(names)}." for how, names in table if names)
    if changes.default_model:
        yield f"The default model is now {changes.default_model}."
    if changes.quotas_changed:
        yield "Quotas changed."
