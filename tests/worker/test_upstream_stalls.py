"""A server that keeps a connection alive, and never answers."""

import asyncio
from contextlib import suppress

import pytest
from aiohttp import web

from minutebook_events.errors import Refusal
from minutebook_settings import UpstreamModel
from minutebook_worker.engines.upstream import UpstreamEngine
from tests.local_engine.support import run, text

EVENTS = "text/event-stream"
WORD = b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n'
END = b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n'


@pytest.fixture
async def ask():
    """The server sends `pieces`, and then `for_ever` again and again."""
    asked = []

    async def ask(pieces, for_ever, content_type=EVENTS, status=200, **settings):
        async def answer(request):
            asked.append(await request.read())
            await (response := web.StreamResponse(status=status, headers={"content-type": content_type})).prepare(
                request
            )
            rest = iter(pieces)
            with suppress(ConnectionError):
                while True:
                    await response.write(next(rest, for_ever))
                    await asyncio.sleep(0.01)
            return response

        await (runner := web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        known = {"provider": "generic", "context_length": 4096}  # So that the server is asked for nothing else.
        engine = UpstreamEngine("m", UpstreamModel(upstream=url, silence_timeout=0.3, **known, **settings))
        await engine.start()
        try:
            return await run(engine, "Hi")
        finally:
            await engine.stop()
            await runner.cleanup()

    ask.asked = asked
    return ask


@pytest.mark.parametrize(
    ("keep_alive", "content_type"),
    [
        (b": waiting\n\n", EVENTS),
        (b'event: ping\ndata: {"type": "ping"}\n\n', EVENTS),
        (b'data: {"choices": [{"delta": {"role": "assistant", "content": ""}}]}\n\n', EVENTS),
        (b"\n", "application/json"),
    ],
)
async def test_keep_alives_alone_fail_the_reply_and_it_is_not_paid_for_again(ask, keep_alive, content_type):
    with pytest.raises(Refusal, match=r"nothing but keep-alives for 0\.3 s"):
        await ask([], keep_alive, content_type)
    assert len(ask.asked) == 1


async def test_an_error_that_never_ends_fails_the_reply(ask):
    with pytest.raises(Refusal, match=r"silent for 0\.3 s"):
        await ask([], b" ", "text/plain", 500, retries=0)


@pytest.mark.slow
async def test_a_reply_may_outlast_the_timeout_and_is_whole_though_its_stream_never_closes(ask):
    result = await ask([*[WORD, b": waiting\n\n"] * 20, END], b": waiting\n\n")

    assert (text(result), result.closed.reason) == ("a" * 20, "stop")
