import json

import pytest

from minutebook_cli.servers.ports import free_port
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.tool_servers import ReplaceServers, ToolServer, decide, evolve
from tests.support.waiting import wait_until
from tests.toolkits.servers import KEY
from tests.tools.scripts import call, calling, results_of

PATH = "/minutebook/tool-servers"


def test_a_registered_server_serves_the_very_next_request_until_it_is_removed(deployment, api, web):
    card = api.post("/tool-servers", id="my pets/1", kind="openapi", url=f"{web.url}/api", key=KEY)
    sent = api.send(calling(("save_pet", '{"id": "7", "name": "Rex"}'), call("broken")), tool_ids=[card["tool_id"]])
    saved, broken = results_of(api.finished(sent))
    assert (card["tool_id"], card["problem"]) == ("server:my pets/1", None)
    assert json.loads(saved[0]) == {"path": "/api/pets/7", "body": {"name": "Rex"}}
    assert broken == ("The server answered 401. Bad key: Bearer [hidden]", True)
    assert card in (listed := api.get("/tool-servers"))["data"]
    assert KEY not in json.dumps(listed)
    assert KEY.encode() not in deployment.on_log(lambda log: log.record.last("system.tool_servers")).data
    assert api.http.delete(f"{PATH}/my pets/1").status_code == 204
    assert api.complete("Hi", tool_ids=[card["tool_id"]]).status_code == 400


def test_a_server_that_is_down_is_registered_with_its_problem(api):
    card = api.post("/tool-servers", id="later", kind="openapi", url=f"http://127.0.0.1:{free_port()}")
    assert (card["tools"], card["problem"]) == ([], "The server cannot be reached.")


def test_only_an_admin_sees_or_changes_the_servers(api, web):
    user, body = api.as_user("ada").http, {"id": "mine", "kind": "openapi", "url": web.url}
    assert {
        user.get(PATH).status_code,
        user.post(PATH, json=body).status_code,
        user.delete(f"{PATH}/x").status_code,
    } == {403}


@pytest.mark.parametrize(
    "fault",
    [
        {"url": "file:///nothing"},
        {"id": "sums"},
        {"id": "a\0"},
        {"key": f"{KEY}\nX: y"},
        {"url": None, "command": "true"},
    ],
)
def test_a_bad_server_is_refused(api, web, fault):
    answer = api.http.post(PATH, json={"id": "bad", "kind": "mcp", "url": web.url} | fault)
    assert answer.status_code == 400
    assert KEY not in answer.text


@pytest.mark.parametrize("ids", ["abc", "cab", "bd", "dabc", ""])
def test_replacing_the_servers_gives_exactly_that_list(ids):
    def replaced(registry, ids):
        servers = tuple(ToolServer(id=id, kind="mcp", url="http://tools.invalid") for id in ids)
        return evolve(registry, decide(ReplaceServers(servers), registry, Actor(kind="host", id="me")), None)

    assert list(replaced(replaced(None, "abc"), ids)) == list(ids)
    with pytest.raises(Refusal, match="same id"):
        replaced(None, f"{ids}aa")


def test_erasing_a_chat_removes_its_scratch_folder(deployment, api):
    kept, erased = (api.send(calling(call("shell", commands=["touch mine"])), tool_ids=["shell"]) for _ in range(2))
    api.finished(kept), api.finished(erased)
    assert (deployment.folder / "scratch" / erased["chat_id"] / "mine").exists()
    assert deployment.command("erase", erased["chat_id"], "--yes")[0] == 0
    wait_until(lambda: not (deployment.folder / "scratch" / erased["chat_id"]).exists())
    assert (deployment.folder / "scratch" / kept["chat_id"] / "mine").exists()
