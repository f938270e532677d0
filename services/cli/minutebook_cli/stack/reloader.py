"""Reloads the stack of `up`: puts the new settings on trial with its services, and runs workers for the new models."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from minutebook_cli.direct.host import system_user
from minutebook_cli.errors import CommandError
from minutebook_cli.private_files import write_private
from minutebook_cli.reloading import ReloadOutcome
from minutebook_cli.stack.plan import workers_on_this_host
from minutebook_cli.stack.reload_requests import ReloadRequest, take_requests
from minutebook_cli.stack.service import ServiceProgram
from minutebook_cli.stack.supervisor import Supervisor
from minutebook_cli.terminal import note, terminal_safe
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_log import Log
from minutebook_log.reload.coordinator import ReloadReport, reload_services
from minutebook_log.reload.messages import new_reload_id
from minutebook_runtime.concurrency import in_background
from minutebook_settings import ConfigError, Settings
from minutebook_settings.reloading import needing_restart, with_reloaded
from minutebook_settings.stack_files import stack_file, trial_file

_TICK = 0.1


class StackReloader:
    """`loaded` is what `read` gave at the start, and `running` has the stack's own addresses and key added to it."""

    def __init__(
        self, supervisor: Supervisor, read: Callable[[], Settings], loaded: Settings, running: Settings, workers: int
    ) -> None:
        self._supervisor, self._read, self._workers = supervisor, read, workers
        self._loaded, self._running = loaded, running

    def reload_if_asked(self) -> None:
        if self._supervisor.take_hang_up():
            self._outcome_of(ReloadRequest(user=system_user()))
        for request, answer in take_requests(self._running.data):
            outcome = self._outcome_of(request)
            try:
                write_private(answer, outcome.model_dump_json())
            except OSError as error:
                note(f"Cannot answer `minutebook reload`: {error}")

    def _outcome_of(self, request: ReloadRequest) -> ReloadOutcome:
        try:
            self._check_same_file(request.config)
            outcome = ReloadOutcome.of(self._reload(self._read(), request.user))
        except (ConfigError, CommandError, Refusal, OSError) as error:
            outcome = ReloadOutcome.of_failure(error)
        note(terminal_safe(" ".join(outcome.lines)))
        return outcome

    def _check_same_file(self, named: Path | None) -> None:
        if named and not (self._loaded.config and named.samefile(self._loaded.config)):
            raise ConfigError(f"The stack was started with {self._loaded.config or 'no config file'}, not {named}.")

    def _reload(self, fresh: Settings, user: str) -> ReloadReport:
        settings, reload_id = with_reloaded(self._running, fresh), new_reload_id()
        write_stack_file(settings, trial := trial_file(settings.data, reload_id))
        try:
            with self._supervisor.on_trial(self._workers_for_new_models(settings, reload_id)) as newcomers:
                report = asyncio.run(self._reload_services(newcomers, user, reload_id))
        except BaseException:
            trial.unlink(missing_ok=True)
            write_stack_file(self._running)
            raise
        self._running = settings
        self._supervisor.keep_only_workers_of(settings.models)
        needs_restart = dict.fromkeys((*needing_restart(self._loaded, fresh), *report.needs_restart))
        return report.model_copy(update={"needs_restart": tuple(needs_restart)})

    def _workers_for_new_models(self, settings: Settings, reload_id: str) -> list[ServiceProgram]:
        planned = (
            replace(
                program,
                flags=(*program.flags, f"--started-for={reload_id}"),
                models=tuple(name for name in program.models if name not in self._running.models),
            )
            for program in workers_on_this_host(settings, self._workers)
        )
        return [program for program in planned if program.models]

    async def _reload_services(self, newcomers: dict[int, tuple[str, ...]], user: str, reload_id: str) -> ReloadReport:
        data = self._running.data
        async with in_background(self._keep_supervising()), Log.open(self._running.nats) as log:
            await log.roster.listen()
            awaited = {(pid, model) for pid, models in newcomers.items() for model in models}
            while awaited - {(each.pid, each.model) for each in log.roster.present() if each.state == "ready"}:  # noqa: ASYNC110
                await asyncio.sleep(_TICK)
            end_trial = partial(trial_file(data, reload_id).replace, stack_file(data))
            return await reload_services(log, Actor(kind="host", id=user), reload_id, on_agreed=end_trial)

    async def _keep_supervising(self) -> None:
        while not self._supervisor.is_asked_to_stop:
            self._supervisor.check_children()
            await asyncio.sleep(_TICK)
        raise CommandError("The stack is stopping.")


def write_stack_file(settings: Settings, path: Path | None = None) -> None:
    write_private(path or stack_file(settings.data), settings.model_dump_json(indent=2, exclude_none=True))
