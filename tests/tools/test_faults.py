"""Each test leaves one tools service running, for the next."""

from minutebook_events.envelope import Actor
from minutebook_events.errors import Problem
from minutebook_log.jobs.step_coordinator import jobs_of
from tests.support.api import text_of
from tests.support.waiting import wait_until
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


def test_a_call_that_is_given_up_for_want_of_a_service_is_unknown_only_if_it_was_begun(deployment, api, gate):
    begun = send_calls(api, call("pay", gate=gate.path))
    gate.reached()
    deployment.tools_service.crash()
    queued = send_calls(api, call("add", a=1))
    wait_until(lambda: endings_of(api.reply(queued)))

    async def give_up(log):
        for sent in (begun, queued):
            (job,) = jobs_of((await log.chats.load(sent["chat_id"])).state, sent["reply_id"])
            await log.step_coordinator.end(
                job, Problem(code="no_worker", message="None."), Actor(kind="service", id="test")
            )

    deployment.on_log(give_up)
    deployment.tools_service = deployment.spawn_tools()
    assert [endings_of(api.finished(sent)) for sent in (begun, queued)] == [["unknown"], ["failed"]]


def test_only_a_gateway_that_needs_tools_is_unready_without_a_service(deployment, api):
    strict = deployment.add("gateway", MINUTEBOOK_GATEWAY__NEEDS_TOOLS="true")
    wait_until(strict.api.is_ready)
    deployment.tools_service.terminate()
    wait_until(lambda: "a tools service" in strict.api.http.get("/ready").text)
    assert strict.api.http.get("/ready").status_code == 503
    wait_until(api.is_ready)

    deployment.tools_service = deployment.spawn_tools()
    wait_until(strict.api.is_ready)
    strict.crash()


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
