"""Each test leaves one tools service running, for the next."""

from tests.support.api import text_of
from tests.tools.scripts import ANSWER, Gate, call, endings_of, give, results_of, send_calls, waiting_call


def test_after_kill_9_only_a_repeatable_call_is_run_again_and_a_waiting_one_still_waits(deployment, api, tmp_path):
    gates = {name: Gate(tmp_path / name) for name in ("pay", "look", "launch")}
    sent = send_calls(api, *(call(name, gate=gate.path) for name, gate in gates.items()))
    gates["pay"].reached(), gates["look"].reached()
    deployment.tools_service.crash()
    meanwhile = send_calls(api, call("add", a=1))
    deployment.tools_service = deployment.spawn_tools()
    gates["pay"].open(), gates["look"].open()
    give(api, sent, waiting_call(api, sent), approval=True).raise_for_status()

    reply = api.finished(sent)
    assert (endings_of(reply), text_of(reply)) == (["unknown", "done", "done"], ANSWER)
    assert "outcome is unknown" in results_of(reply)[0][0]
    assert [len(gate.callers()) for gate in gates.values()] == [1, 2, 1]
    assert results_of(api.finished(meanwhile)) == [("2", False)]


def test_a_paused_service_that_wakes_is_shut_out(deployment, api, gate, tmp_path):
    other = Gate(tmp_path / "other")
    taken_over, cancelled = send_calls(api, call("look", gate=gate.path)), send_calls(api, call("pay", gate=other.path))
    gate.reached(), other.reached()
    (paused := deployment.tools_service).pause()
    deployment.tools_service = deployment.spawn_tools()
    api.cancel(cancelled)
    gate.reached(2)
    gate.open(), other.open()
    api.finished(taken_over)
    paused.wake(), paused.terminate()
    assert paused.wait() == 0

    assert gate.callers() == [paused.pid, deployment.tools_service.pid]
    for sent, ending in ((taken_over, "done"), (cancelled, "cancelled")):
        closes = [frame.data["ending"] for frame in api.history(sent["chat_id"]) if frame.event == "ToolClosed"]
        assert closes == endings_of(api.reply(sent)) == [ending]


def test_on_sigterm_a_repeatable_call_moves_and_others_finish_though_they_block(deployment, api, gate, tmp_path):
    moving = Gate(tmp_path / "moving")
    moved = send_calls(api, call("look", gate=moving.path))
    moving.reached()
    stays = send_calls(api, call("hog", gate=gate.path), call("pay", gate=gate.path))
    gate.reached(2)
    leaving, deployment.tools_service = deployment.tools_service, deployment.spawn_tools()
    leaving.terminate()
    moving.reached(2), moving.open()
    assert results_of(api.finished(moved)) == [("seen", False)]
    assert leaving.poll() is None

    gate.open()
    assert (endings_of(api.finished(stays)), gate.callers()) == (["done"] * 2, [leaving.pid] * 2)
    assert leaving.wait() == 0
