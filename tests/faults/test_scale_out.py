from http.client import HTTPConnection
from itertools import pairwise

import psutil
import pytest

from tests.support.api import ended, outcome_of, pids_of, said, take_until, text_of
from tests.support.upstream import GREETING, script, text
from tests.support.waiting import wait_until


@pytest.mark.long
def test_workers_take_only_what_they_have_room_for_and_a_full_queue_says_so(deploy, upstream):
    stack, prompt = deploy(workers=2, model={"slots": 2, "max_queue": 3}), script(words=1, hold=0)
    wait_until(lambda: len(stack.running()) == 2)
    sent = [stack.api.send(prompt) for _ in range(7)]
    wait_until(lambda: upstream.connections(prompt) == 4)

    refused = stack.api.complete("Hi")

    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert sorted(stack.running().values()) == [2, 2]
    assert stack.on_log(lambda log: log.jobs.waiting("m")) == 3

    cancelled = stack.api.cancel(sent.pop())
    assert (cancelled["reply"]["status"], outcome_of(cancelled)["claims"]) == ("cancelled", [])
    sent.append(stack.api.send(prompt))  # The cancel gave up its place.
    stack.add("worker")
    wait_until(lambda: upstream.connections(prompt) == 6)
    upstream.release(prompt)
    assert {text_of(stack.api.finished(each)) for each in sent} == {text(1)}
    assert len(upstream.asked(prompt)) == 7


@pytest.mark.long
def test_one_owners_flood_does_not_starve_another(deploy, upstream):
    stack, first = deploy(model={"slots": 1, "max_queue": 30}), script(words=1, hold=0)
    flooder, newcomer = stack.api.as_user("flooder"), stack.api.as_user("newcomer")
    flood = [flooder.send(first), *(flooder.send("Hi") for _ in range(30))]
    assert flooder.complete("Hi").status_code == 429

    late = newcomer.send("Hi")
    upstream.release(first)

    began = [outcome_of(flooder.finished(each))["claims"][0]["at"] for each in flood]
    assert began == sorted(began)
    assert outcome_of(newcomer.finished(late))["claims"][0]["at"] < began[2]


@pytest.mark.long
def test_a_follow_up_goes_to_the_worker_that_has_its_prefix_and_never_waits_for_a_dead_one(deploy):
    stack = deploy(workers=3)
    sent = stack.api.send("Hi")
    (home,) = pids_of(stack.api.finished(sent))
    follow_ups = [pids_of(stack.api.finished(stack.api.send("More", sent["chat_id"]))) for _ in range(20)]

    messages, stateless = [], []
    for turn in range(21):
        messages.append({"role": "user", "content": script(deltas=[f"Answer {turn}"])})
        response = stack.api.http.post("/v1/chat/completions", json={"messages": messages})
        messages.append(response.json()["choices"][0]["message"])
        stateless.append(pids_of(stack.api.get(f"/chats/{response.headers['x-chat-id']}")["messages"][-1]))

    assert follow_ups.count([home]) >= 18
    assert sum(before == after for before, after in pairwise(stateless)) >= 18
    last = follow_ups[-1][0]
    next(worker for worker in stack.workers if worker.pid == last).crash()
    assert text_of(stack.api.finished(stack.api.send("More", sent["chat_id"]))) == GREETING


def test_a_worker_joins_with_only_the_address_and_a_credential(deploy, tmp_path):
    stack = deploy(workers=0)
    nats = stack.servers.nats
    login = {
        "MINUTEBOOK_NATS__URL": nats.url[0],
        "MINUTEBOOK_NATS__USER": nats.user or "",
        "MINUTEBOOK_NATS__PASSWORD": nats.password or "",
    }

    stack.add(
        "worker", MINUTEBOOK_CONFIG="", MINUTEBOOK_ADMIN_KEY="", MINUTEBOOK_DATA=str(tmp_path / "elsewhere"), **login
    )

    assert stack.api.complete("Hi").json()["choices"][0]["message"]["content"] == GREETING


@pytest.mark.long
def test_readers_that_never_read_cost_little_and_hold_nobody_up(deploy, upstream):
    stack, piece, readers = deploy(), "x" * 20_000, []
    prompt = script(deltas=[piece], repeat=500, hold=0)
    sent = stack.api.send(prompt)
    path, headers = f"/minutebook/chats/{sent['chat_id']}/events", {"authorization": f"Bearer {stack.api.key}"}
    for _ in range(20):
        readers.append(HTTPConnection("127.0.0.1", stack.gateway.port))
        readers[-1].request("GET", path, headers=headers)
    # One that began only after the end would hold the outcome, since it reads the chat's entries together.
    answers = [reader.getresponse() for reader in readers]
    for answer in answers:
        next(line for line in answer if b"CompletionClaimed" in line)
    before = psutil.Process(stack.gateway.pid).memory_info().rss

    with stack.api.events(sent["chat_id"], sent["cursor"]) as stream:
        upstream.release(prompt)
        assert said(take_until(stream, ended)) == piece * 500

    # Each reader is owed 30 MB: the tokens, the text, and the outcome.
    assert psutil.Process(stack.gateway.pid).memory_info().rss - before < 150 * 2**20
    for reader in readers:
        reader.close()
