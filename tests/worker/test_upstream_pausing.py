"""Among many streams, a worker leaves each socket unread for a while. The services run on uvloop, so these do too."""

import asyncio
import json
import ssl

import pytest
import uvloop
from aiohttp import web

from minutebook_cli.servers.certificates import issue_certificate
from minutebook_formats.upstream.apis import APIS
from minutebook_worker.engines.upstream import client as module
from minutebook_worker.engines.upstream.client import DONE, Exchange, UpstreamClient
from tests.support.upstream import Upstream, script, text

STREAMS, WORDS = 50, 30


async def said(client, url, prompt=""):
    body = json.dumps({"messages": [{"role": "user", "content": prompt}]}).encode()
    chunks = [chunk async for chunk in client.chunks(Exchange(url, body, {}), APIS["chat"])]
    assert chunks[-1] is DONE
    return "".join(choice["delta"].get("content", "") for chunk in chunks for choice in chunk.get("choices", ()))


@pytest.fixture
def always_resting(monkeypatch):
    monkeypatch.setattr(module, "_EAGER_READS", 0)
    monkeypatch.setattr(module, "_REST_PER_STREAM", 1)


@pytest.mark.slow
def test_many_paced_streams_arrive_whole_and_their_connections_serve_again(always_resting):
    async def ask_twice(url):
        client, texts = UpstreamClient(silence_timeout=60), []
        for _ in range(2):
            texts += await asyncio.gather(*(said(client, url, script(words=WORDS, pace=0.005)) for _ in range(STREAMS)))
        await client.close()
        return texts

    with Upstream() as upstream:
        assert uvloop.run(ask_twice(f"{upstream.url}/chat/completions")) == [text(WORDS)] * 2 * STREAMS


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_stream_arrives_whole_from_a_server_that_hangs_up_right_after_it(scheme, tmp_path, always_resting):
    authority, *identity = issue_certificate(tmp_path, ["127.0.0.1"])
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*identity)

    async def answer(request):
        await request.read()
        await (response := web.StreamResponse()).prepare(request)
        for word in (b"a", b"b", b"c"):
            await asyncio.sleep(0.01)
            await response.write(b'data: {"choices": [{"delta": {"content": "%b"}}]}\n\n' % word)
        await response.write_eof(b"data: [DONE]\n\n")
        request.transport.abort()
        return response

    async def ask():
        await (runner := web.ServerRunner(web.Server(answer))).setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls if scheme == "https" else None).start()
        client = UpstreamClient(silence_timeout=60)
        client._session.connector._ssl = ssl.create_default_context(cafile=authority)
        try:
            return await said(client, f"{scheme}://127.0.0.1:{runner.addresses[0][1]}/")
        finally:
            await client.close()
            await runner.cleanup()

    assert uvloop.run(ask()) == "abc"
