import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.cli.stack import Stack
from tests.reloading.support import write_config
from tests.support.api import Api, text_of
from tests.support.upstream import script, text
from tests.support.waiting import wait_until


@pytest.mark.long
@pytest.mark.slow
def test_up_runs_workers_for_new_models_and_lets_the_old_ones_finish(tmp_path, upstream):
    config, model = tmp_path / "minutebook.toml", {"upstream": upstream.url, "provider": "generic"}
    write_config(config, models={"old": model})
    with Stack(tmp_path) as stack:
        up = stack.up("--config", config).supervisor
        api, workers = Api(stack.url, (stack.data / "admin.key").read_text().strip()), stack.pids("worker")
        running = api.send(prompt := script(words=3, hold=1))

        write_config(config, models={"new": model | {"api_key_env": "NOT_SET"}})
        refused = stack.start("reload")
        assert (refused.process.wait(), "NOT_SET" in refused.output) == (78, True), refused.output
        assert (api.complete("Hello", model="old").status_code, stack.pids("worker")) == (200, workers)

        write_config(config, models={"new": model}, host="localhost")
        os.kill(up.pid, signal.SIGHUP)
        up.wait_for("Reloaded. Models added: new. Models removed: old.")
        assert "need a restart: host." in up.output
        assert [api.complete("Hello", model=name).status_code for name in ("new", "old")] == [200, 404]
        upstream.release(prompt)
        assert text_of(api.finished(running)) == text(3)
        up.wait_until(lambda: not set(workers) & set(stack.pids("worker")))
        assert "Restarting" not in up.output


@pytest.mark.long
@pytest.mark.slow
def test_a_gateway_that_restarts_during_a_reload_that_fails_has_the_old_config(tmp_path, upstream):
    config, model = tmp_path / "minutebook.toml", {"upstream": upstream.url, "provider": "generic"}
    write_config(config, models={"old": model})
    with Stack(tmp_path) as stack:
        up = stack.up("--config", config).supervisor
        workers, [gateway] = set(stack.pids("worker")), stack.pids("gateway")

        write_config(config, models={"new": model})
        reload = stack.start("reload")
        [newcomer] = wait_until(lambda: set(stack.pids("worker")) - workers)
        os.kill(newcomer, signal.SIGSTOP)
        os.kill(gateway, signal.SIGKILL)
        up.wait_for("Restarting it")
        stack.call("GET", "/v1/models")
        os.kill(newcomer, signal.SIGKILL)

        assert reload.process.wait() == 78, reload.output
        assert [each["id"] for each in stack.call("GET", "/v1/models").json()["data"]] == ["old"]
        assert list((stack.data / "run").glob("trial-*")) == []


ON_A_TERMINAL = """
import os, sys, time
from minutebook_cli.stack.signals import HangUps
os.close(os.open(sys.argv[1], os.O_RDWR))
hang_ups = HangUps()
hang_ups.listen()
while True:
    print("listening", flush=True)
    while not hang_ups.is_pending:
        time.sleep(0.01)
    print(hang_ups.terminal_has_closed, flush=True)
    hang_ups.is_pending = False
"""


def test_a_hang_up_means_stop_only_when_the_terminal_has_closed():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", ON_A_TERMINAL, os.ttyname(theirs)]
    heed = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **heed) as child:
        try:
            said = []
            for hang_up in (lambda: child.send_signal(signal.SIGHUP), lambda: os.close(ours)):
                child.stdout.readline()
                hang_up()
                said.append(child.stdout.readline().strip())
            assert said == ["False", "True"]
        finally:
            child.kill()
            os.close(theirs)
