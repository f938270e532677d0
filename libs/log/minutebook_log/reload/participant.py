"""A service's part in a reload. It reads its own config, so that a reload gives what a restart would."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import TypeAlias

import psutil

from minutebook_events.config_reloads import ConfigReloaded, TableChanges
from minutebook_events.errors import Refusal
from minutebook_log import Log
from minutebook_log.discovery.roster import new_presence
from minutebook_log.reload.messages import (
    LEASE,
    ROLL_CALL,
    LastReload,
    Participant,
    ReloadAnswer,
    ReloadRequest,
    encode,
)
from minutebook_runtime.concurrency import cancel_tasks, describe_without_message, race, repeat, wait_for_event
from minutebook_runtime.presence import ServiceRole
from minutebook_runtime.shutdown import Shutdown
from minutebook_settings import ConfigError, Models, Settings
from minutebook_settings.reloading import needing_restart, with_reloaded

logger = logging.getLogger(__name__)

ReadSettings: TypeAlias = Callable[[str | None], Settings]
"""Takes the id of the reload that is on trial, if one is."""
Apply: TypeAlias = Callable[[], Awaitable[None]]
Prepare: TypeAlias = Callable[[Settings, Models], AbstractAsyncContextManager[Apply]]
"""Takes the new settings, and the gateways' models. It raises ConfigError, or changes nothing until it is applied."""

_ANSWER_WITHIN, _CATCH_UP_EVERY = 0.5, 1.0
_CLOCK_SKEW = 60.0


class ReloadParticipant:
    def __init__(self, log: Log, role: ServiceRole, settings: Settings, read: ReadSettings, prepare: Prepare) -> None:
        self._log, self._settings, self._read, self._prepare = log, settings, read, prepare
        self._me = Participant(**dict(new_presence(role)))
        self._current_as_of = psutil.Process().create_time() - _CLOCK_SKEW
        self._request, self._answer = ReloadRequest(reload_id="", step="discard"), ReloadAnswer(state="preparing")
        self._task: asyncio.Task[int] | None = None
        self._one_at_a_time = asyncio.Lock()
        self._heard, self._answered, self._agreed = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def catch_up(self) -> None:
        """Applies a reload that did not reach the service, because it was starting or cut off from NATS."""
        async with self._one_at_a_time:
            with suppress(Refusal):  # NATS is away, and `serve` will call this again.
                if (agreed_at := (await LastReload.read(self._log.bus)).agreed_at) <= self._current_as_of:
                    return
                try:
                    await self._reload(await self._log.published_models(), trial=None)
                except ConfigError as error:
                    logger.warning("Cannot catch up with a reload, and so keeping the old config. %s", error)
                self._current_as_of = agreed_at

    async def serve(self, shutdown: Shutdown) -> None:
        """Takes part until the service is told to stop."""
        bus = self._log.bus
        async with bus.serve(self._me.subject, self._on_request), bus.serve(ROLL_CALL, self._on_roll_call):
            try:
                await race(shutdown.requested(), repeat(self.catch_up, _CATCH_UP_EVERY))
            finally:
                await self._discard()

    async def _on_roll_call(self, _: bytes) -> bytes:
        return self._me.model_dump_json().encode()

    async def _on_request(self, data: bytes) -> bytes:
        request = ReloadRequest.model_validate_json(data)
        if request.reload_id != self._request.reload_id:
            if request.step != "prepare" or (self._task and not self._task.done()):
                return encode(ReloadAnswer(state="failed", problem="Another reload is under way."))
            self._begin()
        self._request = request
        self._heard.set()
        if request.step == "discard":
            await self._discard()
        elif request.step == "apply" and self._task:
            self._agreed.set()
            await asyncio.wait([self._task])
        elif self._answer.state == "preparing":
            await wait_for_event(self._answered, _ANSWER_WITHIN)
        return encode(self._answer)

    def _begin(self) -> None:
        self._answer = ReloadAnswer(state="preparing")
        self._agreed.clear()
        self._answered.clear()
        self._task = asyncio.create_task(race(self._take_part(), self._until_abandoned()))

    async def _take_part(self) -> None:
        try:
            async with self._one_at_a_time:
                await self._reload(self._request.models, trial=self._request.reload_id)
                self._current_as_of = self._request.agreed_at
            self._say(ReloadAnswer(state="applied"))
        except (ConfigError, Refusal) as error:
            self._say(ReloadAnswer(state="failed", problem=str(error)))
        except Exception as error:
            logger.error("The reload failed with %s", describe_without_message(error))
            self._say(ReloadAnswer(state="failed", problem=f"It failed with {type(error).__name__}."))

    async def _reload(self, gateways_models: Models, *, trial: str | None) -> None:
        """A reload that is on trial is applied only once every service is ready for it."""
        fresh = await asyncio.to_thread(self._read, trial)
        settings = with_reloaded(self._settings, fresh)
        async with self._prepare(settings, gateways_models) as apply:
            if trial:
                self._say(_prepared(self._settings, fresh))
                await self._agreed.wait()
            await apply()
            self._settings = settings

    async def _until_abandoned(self) -> None:
        while await wait_for_event(self._heard, LEASE) or self._agreed.is_set():
            pass
        self._say(ReloadAnswer(state="failed", problem="It gave up waiting for the other services."))

    def _say(self, answer: ReloadAnswer) -> None:
        self._answer = answer
        self._answered.set()

    async def _discard(self) -> None:
        if self._task:
            await cancel_tasks(self._task)


def _prepared(old: Settings, new: Settings) -> ReloadAnswer:
    old_default, default = (next(iter(each.models), None) for each in (old, new))
    changes = ConfigReloaded(
        models=TableChanges.between(old.models, new.models),
        default_model=None if default == old_default else default,
        quotas_changed=old.quotas != new.quotas,
        guardrails=TableChanges.between(old.guardrails, new.guardrails),
    )
    return ReloadAnswer(
        state="prepared",
        changes=changes,
        needs_restart=tuple(needing_restart(old, new)),
        models=new.models,
        guardrails=tuple(new.guardrails),
    )
