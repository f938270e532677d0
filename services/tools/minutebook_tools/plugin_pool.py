"""Chooses the process for each call of a plug-in, so that a function which is stuck holds up no other.

There is one main process, in which plug-ins keep their state. While that is blocked, each function that is called gets
a spare process to itself.
"""

import asyncio
import logging

from minutebook_settings import ConfigError, Settings
from minutebook_tools.base import ToolError
from minutebook_tools.plugin_process import CallNotBegun, Invocation, PluginProcess
from minutebook_tools.plugin_protocol import CallEnded, FunctionName

logger = logging.getLogger(__name__)

_MOST_SPARE = _MOST_RETIRED = 8
_TRIES = 4


class PluginPool:
    def __init__(self, settings: Settings, max_wait: float) -> None:
        self._settings, self._grace_period = settings, max_wait
        self._all: list[PluginProcess] = []
        self._serving: dict[FunctionName | None, PluginProcess] = {}

    @property
    def main(self) -> PluginProcess:
        return self._process(None)

    async def run(self, invocation: Invocation) -> CallEnded:
        for _ in range(_TRIES):
            invocation.limit.reschedule(None)
            is_blocked = (process := self.main).is_blocked[invocation.is_async]
            if is_blocked and (invocation.name in self._serving or len(self._serving) <= _MOST_SPARE):
                process = self._process(invocation.name)
            try:
                await process.functions()
                return await process.run(invocation, may_withdraw=not is_blocked)
            except CallNotBegun:
                continue
            except ConfigError as error:
                logger.warning("%s", error)
                break
        raise ToolError("The plug-ins are not available now. The service's log says why.")

    async def close(self) -> None:
        for process in self._all:
            process.exit_when_idle()
        await asyncio.gather(*(process.lifetime_task for process in self._all))

    def _process(self, name: FunctionName | None) -> PluginProcess:
        if name not in self._serving or self._serving[name].is_retired:
            self._all.append(process := PluginProcess(self._settings, self._grace_period, self._tidy))
            self._serving[name] = process
        return self._serving[name]

    def _tidy(self) -> None:
        self._all = [process for process in self._all if not process.lifetime_task.done()]
        for process in [each for each in self._all if each.is_retired][:-_MOST_RETIRED]:
            process.exit_when_idle()
        main = self._serving[None]
        if main.is_retired or not any(main.is_blocked.values()):
            for name in [name for name, process in self._serving.items() if name and process.is_idle]:
                self._serving.pop(name).exit_when_idle()
