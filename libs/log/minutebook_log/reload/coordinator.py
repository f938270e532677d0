"""Takes every running service through a reload, and records it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from operator import or_

from minutebook_events import config_reloads
from minutebook_events.base import Value
from minutebook_events.config_reloads import ConfigReloaded
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_log import Log
from minutebook_log.record.repository import Repository
from minutebook_log.reload.messages import ROLL_CALL, LastReload, Participant, ReloadAnswer, ReloadRequest, encode
from minutebook_settings import ConfigError

_ROLL_CALL_TIME, _WAIT_FOR_STARTERS = 0.5, 60.0
_ANSWER_WAIT, _APPLY_WAIT, _ASK_AGAIN = 10.0, 60.0, 0.1
_ORDER = ("worker", "tools", "gateway")
"""A gateway goes last, so that whatever it offers is already there."""


class ReloadReport(Value):
    changes: ConfigReloaded
    needs_restart: tuple[str, ...]
    unserved: tuple[str, ...]
    """The models that have no worker."""
    failures: tuple[str, ...]
    """Of services that were ready to apply it, and then did not."""


async def reload_services(
    log: Log, actor: Actor, reload_id: str, on_agreed: Callable[[], object] = lambda: None
) -> ReloadReport:
    """Raises ConfigError or Refusal if nothing was applied. `on_agreed` is called just before anything is."""
    return await _Reload(log, await _participants(log), reload_id).run(actor, on_agreed)


class _Reload:
    def __init__(self, log: Log, services: Sequence[Participant], reload_id: str) -> None:
        self._log, self._services = log, services
        self._gateways = [each for each in services if each.role == "gateway"]
        self._request = ReloadRequest(reload_id=reload_id, step="prepare")

    async def run(self, actor: Actor, on_agreed: Callable[[], object]) -> ReloadReport:
        try:
            answers = await self._prepare()
            changes = reduce(or_, (answer.changes for answer in answers.values()))
            reloads = Repository(self._log.record, "system", config_reloads.decide, config_reloads.evolve)
            await reloads.execute("config", actor, changes)
            on_agreed()
        except BaseException:
            await self._ask(self._services, "discard", _ANSWER_WAIT)
            raise
        failures = await self._apply()
        return ReloadReport(
            changes=changes,
            needs_restart=tuple(dict.fromkeys(name for answer in answers.values() for name in answer.needs_restart)),
            unserved=tuple(name for name in self._request.models if not self._log.roster.workers(name)),
            failures=tuple(failures),
        )

    async def _apply(self) -> list[str]:
        self._request = self._request.model_copy(update={"agreed_at": time.time()})
        failures: list[str] = []
        for role in _ORDER:
            applied = await self._ask([each for each in self._services if each.role == role], "apply", _APPLY_WAIT)
            failures += (f"The {who}: {answer.problem}" for who, answer in applied.items() if answer.state != "applied")
        try:  # Only now, since whoever catches up takes the models that the gateways have published.
            await LastReload(agreed_at=self._request.agreed_at).store(self._log.bus)
        except Refusal as refusal:
            failures.append(f"Any service that has only just started: {refusal}")
        return failures

    async def _prepare(self) -> dict[Participant, ReloadAnswer]:
        first = next(iter((await self._until_prepared(self._gateways)).values()), None)
        models = first.models if first else await self._log.published_models()
        self._request = self._request.model_copy(update={"models": models})
        answers = await self._until_prepared(self._services)
        _check_guardrails(answers)
        return answers

    async def _until_prepared(self, services: Sequence[Participant]) -> dict[Participant, ReloadAnswer]:
        while True:
            answers = await self._ask(services, "prepare", _ANSWER_WAIT)
            for who, answer in answers.items():
                if answer.state == "failed":
                    raise ConfigError(f"The {who} cannot reload. {answer.problem}")
            if all(answer.state == "prepared" for answer in answers.values()):
                return answers
            await asyncio.sleep(_ASK_AGAIN)

    async def _ask(self, services: Sequence[Participant], step: str, wait: float) -> dict[Participant, ReloadAnswer]:
        request = encode(self._request.model_copy(update={"step": step}))
        answers = await asyncio.gather(*(self._log.bus.request(each.subject, request, wait) for each in services))
        silence = ReloadAnswer(state="failed", problem="It does not answer.")
        return {
            who: ReloadAnswer.model_validate_json(data) if data else silence
            for who, data in zip(services, answers, strict=True)
        }


def _check_guardrails(answers: dict[Participant, ReloadAnswer]) -> None:
    """A guardrail that nothing can run would stop every reply."""
    tools = {who: answer for who, answer in answers.items() if who.role == "tools"}
    for wanted in (answer for who, answer in answers.items() if who.role == "gateway"):
        if wanted.changes.guardrails.added and not tools:
            raise ConfigError("Guardrails need a tools service, and none is running. Start `minutebook tools`.")
        for who, answer in tools.items():
            if missing := [name for name in wanted.guardrails if name not in answer.guardrails]:
                raise ConfigError(f"The config of the {who} lacks the guardrail {missing[0]!r}, which a gateway has.")


async def _participants(log: Log) -> list[Participant]:
    """Waits for the services that are still starting, so that they too can refuse the new config."""
    deadline = time.monotonic() + _WAIT_FOR_STARTERS
    while True:
        present, found = await asyncio.gather(log.roster.roll_call(), _roll_call(log))
        answered = {(each.host, each.pid) for each in found}
        expected = (each for each in present if each.role in _ORDER and each.state != "draining")
        if (silent := next((each for each in expected if (each.host, each.pid) not in answered), None)) is None:
            break
        if time.monotonic() > deadline:
            raise ConfigError(f"The {Participant(**dict(silent))} is still starting, or is too old to reload.")
    if not found:
        raise ConfigError("No service is running.")
    return found


async def _roll_call(log: Log) -> list[Participant]:
    """Many answer one question here, and a FastStream request takes only the first answer."""
    found, inbox = [], await log.bus.client.subscribe(log.bus.client.new_inbox())
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_ROLL_CALL_TIME):
                await log.bus.client.publish(ROLL_CALL, reply=inbox.subject)
                async for message in inbox.messages:
                    if message.data:
                        found.append(Participant.model_validate_json(message.data))
    finally:
        await inbox.unsubscribe()
    return found
