"""The engine as the worker sees it: in a real process, through `EngineProcess`."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from minutebook_engine.client import EngineProcess
from minutebook_engine.messages import EngineError, EngineOptions, EngineRequest, RequestError
from tests.engine.support import POISON, VOCABULARY, greedy, poison, prompt, write_checkpoint

CONTEXT = 1_000_000
ENDLESS = greedy(prompt(5), CONTEXT, logit_bias={POISON: -100})
SHORT = replace(ENDLESS, max_tokens=8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return poison(write_checkpoint(tmp_path_factory.mktemp("endless"), max_position_embeddings=CONTEXT))


@pytest.fixture
async def start(folder):
    started = []

    async def start(folder=folder, **options):
        started.append(await EngineProcess.start(EngineOptions(str(folder), device="cpu", threads=1, **options)))
        return started[-1]

    yield start
    for engine in started:
        await engine.stop()


async def ids(engine, request):
    return [token.id async for tokens in engine.generate(request) for token in tokens]


async def test_concurrent_requests_get_what_they_would_get_alone(start):
    engine = await start(slots=3)
    requests = [replace(SHORT, prompt=prompt(20 + seed, seed), temperature=1, seed=seed) for seed in range(10)]
    alone = [await ids(engine, request) for request in requests]
    assert await asyncio.gather(*(ids(engine, request) for request in requests)) == alone
    assert len(set(map(tuple, alone))) == 10


async def test_closing_or_cancelling_a_stream_frees_its_slot(start):
    engine = await start(slots=1)
    async with aclosing(engine.generate(ENDLESS)) as stream:
        await anext(stream)
        queued = asyncio.create_task(ids(engine, ENDLESS))
        await anext(stream)
        queued.cancel()
    assert len(await ids(engine, SHORT)) == 8


async def test_each_bad_request_is_refused_with_its_cause_while_a_neighbour_runs_on(start, capfd):
    refusals = {
        "empty": greedy([]),
        "prompt holds a token id outside": greedy([VOCABULARY]),
        "earlier output holds": greedy([1], generated=[-1]),
        "logit_bias holds": greedy([1], logit_bias={2**70: 1}),
        "logit_bias must be": greedy([1], logit_bias={1: float("nan")}),
        "no room in a context": greedy([1] * CONTEXT),
        "nothing to generate": greedy([1], 2, generated=[1, 1]),
        "temperature": EngineRequest("ada", [1], 1, temperature=float("nan")),
        "repetition_penalty": greedy([1], repetition_penalty=0),
        "logprobs": greedy([1], logprobs=-1),
        "cannot follow a grammar": greedy([1], grammar='start: "a"'),
        "grammar has 2000000 characters": greedy([1], grammar=" " * 2_000_000),
        "not a finite number": greedy([POISON]),
    }
    engine = await start()
    expected = await ids(engine, SHORT)
    async with aclosing(engine.generate(ENDLESS)) as neighbour:
        seen = await anext(neighbour)
        for cause, request in refusals.items():
            with pytest.raises(RequestError, match=cause):
                await ids(engine, request)
        while len(seen) < 8:
            seen += await anext(neighbour)
    assert [token.id for token in seen[:8]] == expected
    assert capfd.readouterr().err == ""


async def test_a_grammar_is_enforced_and_may_be_abandoned_while_it_compiles(start, smol):
    engine = await start(smol, slots=1)
    abandoned = asyncio.create_task(ids(engine, greedy([1], 8000, grammar="start: /a{8000}/")))
    await asyncio.wait([abandoned], timeout=0)
    abandoned.cancel()
    assert await ids(engine, greedy([1], grammar="start: <[1000]> <[2000]>")) == [1000, 2000, 2]


async def test_a_grammar_too_deep_for_an_ordinary_stack_does_not_end_the_process(start, smol):
    chain = "".join(f"r{link}: r{link + 1}\n" for link in range(20_000))
    grammar = f"start: r0\n{chain}r20000: <[1000]>"
    assert await ids(await start(smol), greedy([1], grammar=grammar)) == [1000, 2]


async def test_a_failed_start_gives_one_line_and_leaves_no_process(start, tmp_path, capfd):
    before = psutil.Process().children()
    with pytest.raises(EngineError, match=r"^There is no checkpoint folder at .*missing\.$"):
        await start(tmp_path / "missing")
    assert set(psutil.Process().children()) <= set(before)
    assert capfd.readouterr().err == ""


async def test_the_death_of_the_process_reaches_everyone_who_waits(start):
    engine = await start()
    stream = engine.generate(ENDLESS)
    await anext(stream)
    os.kill(engine.pid, signal.SIGKILL)
    with pytest.raises(EngineError, match="signal 9"):
        async for _ in stream:
            pass
    assert "signal 9" in await engine.wait_until_dead()
    with pytest.raises(EngineError, match="signal 9"):
        await ids(engine, SHORT)


async def test_a_frozen_process_is_ended(start, monkeypatch):
    monkeypatch.setattr("minutebook_engine.client.MISSED_PULSES", 2)
    engine = await start()
    os.kill(engine.pid, signal.SIGSTOP)
    assert "no sign of life" in await engine.wait_until_dead()
    assert not psutil.pid_exists(engine.pid)


async def test_it_ignores_the_signals_that_stop_its_worker(start):
    engine = await start()
    os.kill(engine.pid, signal.SIGINT)
    os.kill(engine.pid, signal.SIGTERM)
    assert len(await ids(engine, SHORT)) == 8


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_the_int8_engine_never_loads_torch(start):
    engine = await start()
    await ids(engine, SHORT)
    assert "libtorch" not in await asyncio.to_thread(Path(f"/proc/{engine.pid}/maps").read_text)


PARENT = """
import asyncio, sys
from minutebook_engine.client import EngineProcess
from minutebook_engine.messages import EngineOptions

async def main():
    engine = await EngineProcess.start(EngineOptions(sys.argv[1], device="cpu"))
    print("ready", flush=True)
    await engine.wait_until_dead()

asyncio.run(main())
"""


def test_it_exits_when_its_parent_is_killed(folder):
    parent = subprocess.Popen([sys.executable, "-c", PARENT, folder], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert parent.stdout.readline() == b"ready\n"
    parent.kill()
    # The engine shares its parent's stderr, which therefore ends only when both are gone.
    assert parent.communicate(timeout=60) == (b"", b"")
