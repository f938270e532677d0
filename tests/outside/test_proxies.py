import asyncio
import base64
import os
import ssl
from contextlib import aclosing, suppress

import httpx2
import pytest
from aiohttp import web

from minutebook_cli.servers.certificates import issue_certificate
from minutebook_events.errors import Refusal
from minutebook_formats.upstream.apis import APIS
from minutebook_runtime.http_client import proxy_for, tls_context
from minutebook_settings import ConfigError
from minutebook_settings.toolkits import ToolServerSettings
from minutebook_tools.base import ToolError
from minutebook_tools.toolkits import http_client
from minutebook_tools.toolkits.servers.base import ServerConfig
from minutebook_worker.engines.upstream.client import Exchange, UpstreamClient


class Network:
    """A server, with and without TLS, and a proxy that relays whatever it is asked for to that server."""

    def __init__(self):
        self.proxied, self.served = [], []

    async def answer(self, request):
        self.served.append(request.headers)
        if request.path == "/away":
            raise web.HTTPFound(f"http://127.0.0.1:{self.plain_port}/")
        return web.json_response({"said": "hello"})

    async def relay(self, reader, writer):
        self.proxied.append((head := await reader.readuntil(b"\r\n\r\n")).decode())
        is_tunnel = head.startswith(b"CONNECT")
        if base64.b64encode(b"ada:p@ss") not in head:
            writer.write(b"HTTP/1.1 407 Who is it\r\ncontent-length: 0\r\n\r\n")
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port if is_tunnel else self.plain_port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n") if is_tunnel else far_writer.write(head)
        return await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def copy(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(2**16):
            writer.write(data)
    writer.close()


@pytest.fixture
async def network(tmp_path, monkeypatch):
    network, (authority, *identity) = Network(), issue_certificate(tmp_path, ["127.0.0.1"])
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*identity)
    await (runner := web.ServerRunner(web.Server(network.answer), shutdown_timeout=0.1)).setup()
    for context in (tls, None):
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    network.port, network.plain_port = (port for _, port in runner.addresses)
    network.url = f"https://127.0.0.1:{network.port}"
    proxy = await asyncio.start_server(network.relay, "127.0.0.1", 0)
    network.proxy = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", f"http://ada:p%40ss@{network.proxy}")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    tls_context.cache_clear()
    yield network
    tls_context.cache_clear()
    proxy.close()
    await runner.cleanup()


async def as_an_upstream(url):
    client = UpstreamClient(silence_timeout=60)
    try:
        async with aclosing(client.chunks(Exchange(url, b"{}", {"x-team": "chat"}), APIS["chat"])) as chunks:
            return await anext(chunks)
    finally:
        await client.close()


async def as_a_tool(url):
    config = ServerConfig.configured("t", ToolServerSettings(url=url, headers={"x-team": "chat"}), None)
    async with (
        http_client.new_client(config.headers) as client,
        http_client.open_response(client, "GET", httpx2.URL(url)) as response,
    ):
        return http_client.json_in(await http_client.body_of(response))


either = pytest.mark.parametrize("ask", [as_an_upstream, as_a_tool])


@either
async def test_tls_is_tunnelled_so_that_the_proxy_and_the_server_each_see_only_their_own_headers(network, ask):
    assert await ask(network.url) == {"said": "hello"}
    (to_proxy,), (to_server,) = network.proxied, network.served
    assert (to_proxy.split()[:2], "x-team" in to_proxy) == (["CONNECT", f"127.0.0.1:{network.port}"], False)
    assert (to_server["x-team"], "proxy-authorization" in to_server) == ("chat", False)


@either
async def test_plain_http_goes_to_its_own_proxy_unless_it_is_for_this_machine(network, ask, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", os.environ["HTTPS_PROXY"])
    assert await ask(f"http://127.0.0.1:{network.plain_port}/") == {"said": "hello"}
    assert network.proxied == []
    assert await ask("http://models.invalid/x") == {"said": "hello"}
    assert network.proxied[0].split()[1] == "http://models.invalid/x"


@either
async def test_no_proxy_goes_direct_and_an_unknown_authority_is_refused(network, ask, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "other.invalid, 127.0.0.0/8")
    assert (await ask(network.url), network.proxied) == ({"said": "hello"}, [])
    monkeypatch.delenv("SSL_CERT_FILE")
    tls_context.cache_clear()
    with pytest.raises((Refusal, ToolError), match=r"(?i)cert"):
        await ask(network.url)


@either
async def test_a_proxy_that_refuses_is_named(network, ask, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", network.proxy)
    with pytest.raises((Refusal, ToolError), match="proxy"):
        await ask(network.url)


async def test_a_tool_is_not_redirected_to_another_server_through_the_proxy_either(network):
    with pytest.raises(ToolError, match="another address"):
        await as_a_tool(f"{network.url}/away")
    assert len(network.served) == 1


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch):
    monkeypatch.setattr(os, "environ", {"HTTPS_PROXY": "socks5://ada:hunter2@proxy.invalid:1080"})
    with pytest.raises(ConfigError, match=r"^HTTPS_PROXY must be an address such as \S+$"):
        proxy_for("https://models.invalid")
