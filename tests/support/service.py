"""A service as a real process, forked from one that has done the imports: they take longer than most tests."""

import gc
import multiprocessing
import os
import pkgutil
import runpy
import signal
import sys
from contextlib import suppress
from pathlib import Path

from coverage import Coverage

from minutebook_cli import commands
from tests.support.tiers import refuse_in_quick_test

_SAVE_COVERAGE = signal.SIGUSR2
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *("minutebook_cli.main", "minutebook_gateway.main"),
        *("minutebook_projector.main", "minutebook_worker.main", "minutebook_worker.engines.upstream"),
        *("minutebook_tools.main", "minutebook_projector.projector", "minutebook_views.migrations"),
        *(f"minutebook_cli.commands.{module.name}" for module in pkgutil.iter_modules(commands.__path__)),
        __name__,
    ]
)


class ServiceProcess:
    """Runs as `python -m PROGRAM ROLE FLAGS` would."""

    api = None

    def __init__(self, program, role, flags, environment, log, errors=None):
        refuse_in_quick_test(f"`minutebook {role}`")
        self.role = role
        self._process = _FORKS.Process(target=_run, args=(program, [role, *flags], environment, log, errors or log))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()
        return self.poll()

    def terminate(self):
        self._signal(signal.SIGTERM)

    def crash(self):
        if Coverage.current():
            self._signal(_SAVE_COVERAGE)
            self._process.join(timeout=5)  # One that is paused or stuck cannot save.
        self._signal(signal.SIGKILL)
        self.wait()

    def pause(self):
        self._signal(signal.SIGSTOP)

    def wake(self):
        self._signal(signal.SIGCONT)

    def _signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def _run(program, arguments, environment, *logs):
    for descriptor, log in enumerate(logs, 1):
        with Path(log).open("ab") as file:
            os.dup2(file.fileno(), descriptor)
    sys.modules.pop("pytest", None)  # Cyclopts writes a warning if it finds that imported.
    os.environ.clear()
    os.environ.update(environment)
    gc.freeze()  # Or each collection would copy the pages that are shared with the parent.
    if Coverage.current():
        signal.signal(_SAVE_COVERAGE, _save_coverage_and_die)
    sys.argv = [program, *arguments]
    runpy.run_module(program, run_name="__main__")


def _save_coverage_and_die(*_):
    Coverage.current().save()
    os.kill(os.getpid(), signal.SIGKILL)
