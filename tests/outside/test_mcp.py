import asyncio
import json
import uuid
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from minutebook_events.parts import text_of
from minutebook_runtime.concurrency import in_background
from minutebook_settings.toolkits import ToolServerSettings
from minutebook_tools.toolkits.servers.base import ServerConfig
from minutebook_tools.toolkits.servers.link import ServerLink
from tests.support.loopback import LoopbackServer

PAGES = {
    None: {"tools": [], "nextCursor": "second"},
    "second": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}], "nextCursor": "third"},
    "third": {"tools": [], "nextCursor": "third"},
}


class OlderServer(LoopbackServer):
    """Speaks the 2025 protocol on /mcp, with 400 for an unknown session, and the SSE transport on /sse."""

    def __init__(self):
        self.sessions, self.calls, self.has_ping = set(), 0, True

    def routes(self):
        posts = {"/mcp": self._post, "/messages": self._post_for_stream, "/locked": self._locked}
        return [web.get("/sse", self._stream), *(web.post(*each) for each in posts.items())]

    async def _locked(self, _):
        return web.Response(status=401)

    async def _post(self, request):
        message, session = await request.json(), request.headers.get("mcp-session-id")
        if message["method"] == "initialize":
            self.sessions.add(session := uuid.uuid4().hex)
        if session not in self.sessions:
            error = {"code": -32000, "message": "Bad Request: No valid session ID provided"}
            return web.json_response({"jsonrpc": "2.0", "id": None, "error": error}, status=400)
        if "id" not in message:
            return web.Response(status=202)
        return web.json_response(self._answer(message), headers={"mcp-session-id": session})

    async def _stream(self, request):
        await (stream := web.StreamResponse(headers={"content-type": "text/event-stream"})).prepare(request)
        self._events = stream
        await stream.write(b"event: endpoint\ndata: /messages\n\n")
        await asyncio.Future()

    async def _post_for_stream(self, request):
        if "id" in (message := await request.json()):
            await self._events.write(f"event: message\ndata: {json.dumps(self._answer(message))}\n\n".encode())
        return web.Response(status=202)

    def _answer(self, message):
        head, params = {"jsonrpc": "2.0", "id": message["id"]}, message.get("params") or {}
        match message["method"]:
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "older", "version": "1"}}
                return head | {"result": {"protocolVersion": "2025-06-18", **about}}
            case "tools/list":
                return head | {"result": PAGES[params.get("cursor")]}
            case "tools/call":
                self.calls += 1
                return head | {"result": params["arguments"]}
            case "ping" if self.has_ping:
                return head | {"result": {}}
        return head | {"error": {"code": -32601, "message": "Method not found"}}


@pytest.fixture
def server():
    with OlderServer() as server:
        yield server


@asynccontextmanager
async def linked(url):
    link = ServerLink("older", ServerConfig.configured("older", ToolServerSettings(url=url), None))
    async with in_background(link.keep()):
        await link.try_again()
        yield link


async def echo(link, *texts, **result):
    content = [{"type": "text", "text": text} for text in texts]
    return text_of((await link.toolkit.tools[0].run({"content": content, **result}, None)).content)


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
async def test_tools_are_listed_past_an_empty_page_and_called_on_either_transport(server, path):
    async with linked(server.url + path) as link:
        assert link.contact.problem is None
        assert [tool.parameters for tool in link.toolkit.tools] == [{"type": "object", "properties": {}}]
        assert await echo(link, "Hello") == "Hello"


@pytest.mark.parametrize("has_ping", [True, False])
async def test_a_session_that_is_refused_with_400_is_opened_again_and_the_call_made_once(server, has_ping):
    server.has_ping = has_ping
    async with linked(f"{server.url}/mcp") as link:
        server.sessions.clear()
        assert (await echo(link, "Hello"), server.calls) == ("Hello", 1)


async def test_structured_content_reaches_the_model_once(server):
    async with linked(f"{server.url}/mcp") as link:
        assert await echo(link, "Found one.", structuredContent={"id": 7}) == 'Found one.\n{"id": 7}'
        assert await echo(link, '{ "id":7 }', structuredContent={"id": 7}) == '{ "id":7 }'
        assert await echo(link, "1", "2", structuredContent={"result": [1, 2]}) == "1\n2"


@pytest.mark.parametrize(("path", "problem"), [("/locked", "401, so it needs a key"), ("/nothing", "404. Is that")])
async def test_a_refusal_says_what_to_check(server, path, problem):
    async with linked(server.url + path) as link:
        assert problem in link.contact.problem
