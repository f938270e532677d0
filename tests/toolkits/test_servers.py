import asyncio
import json
import os
import signal
import subprocess
from contextlib import asynccontextmanager

import httpx2
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_cli.servers.ports import free_port
from minutebook_runtime.concurrency import in_background
from minutebook_settings.toolkits import ToolServerSettings
from minutebook_tools.base import ToolError
from minutebook_tools.toolkits import http_client as requests
from minutebook_tools.toolkits.servers.base import ServerConfig
from minutebook_tools.toolkits.servers.link import ServerLink
from minutebook_tools.toolkits.servers.operations import operations_in
from tests.support.waiting import wait_until
from tests.toolkits.conftest import MCP_COMMAND, FakeRunningCall
from tests.toolkits.servers import SPEC, ScriptedToolServers


@asynccontextmanager
async def linked(**table):
    link = ServerLink("server:test", ServerConfig.configured("test", ToolServerSettings(**table), None))
    async with in_background(link.keep()):
        await link.try_again()
        yield link


def pets(web, **more):
    return linked(kind="openapi", url=f"{web.url}/api/", api_key_env="TOOL_KEY", **more)


async def test_a_stdio_server_is_called_and_is_started_again_when_it_dies(web, monkeypatch):
    monkeypatch.setenv("MINUTEBOOK_ADMIN_KEY", "not for tools")
    async with linked(command=MCP_COMMAND, pass_env=["TOOL_KEY"]) as link:
        assert {tool.name: tool.repeatable for tool in link.toolkit.tools} == {
            "add": True,
            "count": False,
            "about_me": False,
            "flood": False,
            "die": False,
        }
        call = FakeRunningCall()
        assert await call.told(link.toolkit, "add", a=2, b=3) == "5"
        assert [event.text for event in call.events] == ["Adding"]
        await call.told(link.toolkit, "add", a="two")
        assert call.result.is_error
        pid, *environment = (await call.told(link.toolkit, "about_me")).split()
        assert environment == ["[hidden]", "None"]
        os.kill(int(pid), signal.SIGKILL)
        await asyncio.to_thread(wait_until, lambda: not psutil.pid_exists(int(pid)))
        assert await call.told(link.toolkit, "count", mark="x") == "1"
        with pytest.raises(ToolError, match="outcome is unknown"):
            await call.told(link.toolkit, "die")


@pytest.mark.slow
async def test_a_stdio_server_s_messages_are_bounded_one_by_one(monkeypatch):
    monkeypatch.setattr(requests, "MAX_BYTES", 300_000)
    async with linked(command=MCP_COMMAND) as link:
        for _ in range(3):
            assert len(await FakeRunningCall().told(link.toolkit, "flood", length=100_000)) == 100_000
        with pytest.raises(ToolError, match="went away"):
            await FakeRunningCall().told(link.toolkit, "flood", length=1_000_000)


@pytest.mark.slow
async def test_an_http_server_that_was_down_is_used_once_it_is_up():
    async with linked(url=f"http://127.0.0.1:{(port := free_port())}/mcp") as link:
        assert (link.toolkit.tools, link.contact.problem) == ((), "It cannot be reached.")
        server = await asyncio.create_subprocess_exec(*MCP_COMMAND, str(port), stderr=subprocess.DEVNULL)
        try:
            while link.contact.problem and server.returncode is None:
                await asyncio.sleep(0.1)
                await link.try_again()
            assert await FakeRunningCall().told(link.toolkit, "add", a=2, b=3) == "5"
        finally:
            server.kill()
            await server.wait()
        with pytest.raises(ToolError, match="not available"):
            await FakeRunningCall().told(link.toolkit, "add", a=2, b=3)


async def test_a_body_that_a_library_reads_whole_is_bounded(web, monkeypatch):
    async with requests.new_client({}) as client:
        client.event_hooks["response"].append(requests.bound_body)
        assert (await client.get(f"{web.url}/api/openapi.json")).content
        monkeypatch.setattr(requests, "MAX_BYTES", 10)
        with pytest.raises(httpx2.ReadError, match="larger than"):
            await client.get(f"{web.url}/api/openapi.json")


async def test_an_operation_is_flattened_and_split_again(web):
    async with pets(web) as link:
        parameters = link.toolkit.tools[0].parameters
        assert (list(parameters["properties"]), parameters["required"]) == (
            ["id", "tag", "name", "mother"],
            ["id", "name"],
        )
        for _ in range(2):
            told = await FakeRunningCall().told(
                link.toolkit, "save_pet", id="a/b?c", tag=["x y", True], name="Rex", stray=1
            )
    assert json.loads(told) == {"path": "/api/pets/a%2Fb%3Fc?tag=x%20y&tag=true", "body": {"name": "Rex"}}
    assert "cookie" not in web.seen[-1].headers


async def test_a_failed_operation_is_an_error_result_without_the_key(web):
    async with pets(web) as link:
        assert (
            await (call := FakeRunningCall()).told(link.toolkit, "broken")
            == "The server answered 401. Bad key: Bearer [hidden]"
        )
    assert call.result.is_error


async def test_a_redirect_is_followed_only_within_the_server(web):
    async with pets(web) as link:
        assert "/api/there" in await FakeRunningCall().told(link.toolkit, "moved", to="/api/there")
        with ScriptedToolServers() as other, pytest.raises(ToolError, match="another address"):
            await FakeRunningCall().told(link.toolkit, "moved", to=other.url)
    assert other.seen == []


@pytest.mark.parametrize(("spec", "tools"), [("/openapi.yaml", ("get_when",)), ("not-a-spec", ())])
async def test_a_spec_may_be_yaml_and_must_be_a_spec(web, spec, tools):
    async with pets(web, spec=spec) as link:
        assert (link.contact.tools, link.contact.problem is None) == (tools, bool(tools))


@given(st.lists(st.sampled_from([*"./\\%?#@:;a \n", "..", "%2e", "%2F", "//host"])).map("".join))
def test_no_argument_changes_the_host_or_leaves_the_path(id):
    try:
        target = operations_in(SPEC)["save_pet"].target({"id": id})
    except ToolError:
        return
    url = requests.join_url("http://pets.invalid/api", target)
    assert (url.host, url.query, url.raw_path.split(b"/")[:-1]) == ("pets.invalid", b"", [b"", b"api", b"pets"])
    assert ".." not in url.path.split("/")


def test_bodies_of_every_shape_become_arguments():
    def operation(schema):
        body = {"required": True, "content": {"application/json": {"schema": schema}}}
        return operations_in({"paths": {"/x": {"post": {"operationId": "x", "requestBody": body}, "get": 7}}})["x"]

    assert operation({"type": "array"}).body({"body": [1]})["content"] == b"[1]"
    old = {"type": "integer", "nullable": True, "minimum": 0, "exclusiveMinimum": True}
    merged = operation({"allOf": [{"properties": {"type": old}}, {"properties": {"b": {"$ref": "other.json#/B"}}}]})
    assert merged.properties == {"type": {"type": ["integer", "null"], "exclusiveMinimum": 0}, "b": {}}
    assert merged.body({})["content"] == b"{}"
