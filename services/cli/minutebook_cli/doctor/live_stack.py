"""A stack that is running: its services, its record, and whether its views keep up."""

from collections.abc import Iterator, Sequence

from minutebook_cli.doctor.finding import Finding, fault, ok, warning
from minutebook_events.errors import Refusal
from minutebook_integrity.stores import ADVICE, DIVERGED, Stores
from minutebook_log.lag import projection_lag
from minutebook_runtime.presence import Presence
from minutebook_settings import Settings
from minutebook_settings.schema import MIB

_NEARLY_FULL = 0.9


def check_services(settings: Settings, present: Sequence[Presence], *, has_up: bool) -> Iterator[Finding]:
    if not (present or has_up):
        yield ok("services", "None is running.")
        return
    wanted = [("gateway", None), ("projector", None), *(("worker", model) for model in settings.models)]
    faults = [
        each for role, model in (*wanted, ("tools", None)) if (each := _missing_service(settings, present, role, model))
    ]
    yield from faults or [ok("services", f"{len({(each.host, each.pid) for each in present})} processes are ready.")]


def _missing_service(settings: Settings, present: Sequence[Presence], role: str, model: str | None) -> Finding | None:
    name = {"worker": f"worker for {model}", "tools": "tools service"}.get(role, role)
    states = {each.state for each in present if (each.role, each.model) == (role, model)}
    if "ready" in states:
        return None
    if "starting" in states:
        return warning("services", f"The {name} is still starting.", "Wait for it. Its log says what it is doing.")
    severity = warning if role == "tools" and not settings.guardrails else fault
    return severity("services", f"No {name} is ready.", f"Run `minutebook {role}`, or read in its log why it stopped.")


async def check_record(stores: Stores, present: Sequence[Presence]) -> Finding:
    try:
        if complaint := next((each.fault for each in present if each.fault), None):
            return fault("record", complaint.removesuffix(ADVICE).strip(), ADVICE)
        if await stores.has_diverged():
            return fault("record", DIVERGED, ADVICE)
        if await stores.record.info() is None:
            return ok("record", "It will be made at the first start.")
        return await _check_room(stores) or await _check_lag(stores, is_running=bool(present))
    except Refusal as refusal:
        return fault("record", str(refusal), "Read that server's log, and run this again once it answers.")


async def _check_room(stores: Stores) -> Finding | None:
    size, limit = await stores.log.record.size() / MIB, stores.settings.nats.max_record_mb
    if limit and size >= limit * _NEARLY_FULL:
        severity = fault if size >= limit else warning
        return severity("record", f"It holds {size:,.0f} of its {limit:,} MiB.", "Raise nats.max_record_mb.")
    return None


async def _check_lag(stores: Stores, *, is_running: bool) -> Finding:
    position, _ = await stores.mirror.position()
    lag = await projection_lag(stores.log, position)
    if is_running and lag.seconds > stores.settings.monitoring.max_lag:
        detail = f"The views are {lag.entries:,} entries and {lag.seconds:,.0f} s behind."
        return fault("record", detail, "Read the projector's log, and look at the load on Postgres.")
    return ok("record", f"{position + lag.entries:,} entries, of which the views have {position:,}.")
