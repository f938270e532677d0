"""What a page on another origin needs, and the example that shows it."""

import os
import re
import subprocess
import sys

import httpx
import pytest
from pydantic import ValidationError

from minutebook_cli.servers.ports import free_port
from minutebook_settings.chatkit import ChatKitSettings
from tests.chatkit.client import ChatKit, message, outline
from tests.chatkit.conftest import EXAMPLE
from tests.support.api import Api
from tests.support.upstream import script
from tests.support.waiting import wait_until
from tests.tools.scripts import call, calling

ORIGIN = "http://localhost:8601"
ALLOWED = "access-control-allow-origin"


def preflight(api, path, origin):
    asked = {"access-control-request-method": "POST", "access-control-request-headers": "authorization,x-own"}
    return api.http.options(path, headers={"origin": origin, "authorization": "", **asked}).headers


def test_only_listed_origins_are_let_in_and_only_at_this_door(api):
    granted = preflight(api, "/chatkit", ORIGIN)
    refused = api.http.post("/chatkit", headers={"origin": ORIGIN, "authorization": "Bearer wrong"})

    assert (granted[ALLOWED], granted["access-control-allow-headers"]) == (ORIGIN, "authorization,x-own")
    assert (refused.status_code, refused.headers[ALLOWED]) == (401, ORIGIN)
    assert ALLOWED in preflight(api, "/chatkit/uploads/token", ORIGIN)
    assert ALLOWED not in preflight(api, "/chatkit", f"{ORIGIN}.other.test")
    assert ALLOWED not in preflight(api, "/minutebook/tokens", ORIGIN)


def test_an_origin_is_taken_as_people_write_it():
    assert ChatKitSettings(allowed_origins="HTTPS://App.test:443/").allowed_origins == ("https://app.test",)
    with pytest.raises(ValidationError, match="with no path"):
        ChatKitSettings(allowed_origins=["app.test"])


def test_a_token_sees_only_its_own_users_threads(visitor, chatkit):
    thread, stranger = visitor("ada").start("Mine"), visitor()
    about = {"thread_id": thread.id, "item_id": thread.items[0]["id"], "item_ids": [], "kind": "positive", "title": "T"}
    about |= {"input": message("Hi"), "action": {"type": "note"}}
    kinds = ("get_by_id", "update", "delete", "add_user_message", "retry_after_item", "custom_action")

    for kind in (
        *(f"threads.{kind}" for kind in kinds),
        "threads.add_client_tool_output",
        "items.list",
        "items.feedback",
    ):
        assert stranger.post(kind, **about).status_code == chatkit.post(kind, **about).status_code == 404
    assert stranger.ask("threads.list")["data"] == []
    assert [each["id"] for each in visitor("ada").ask("threads.list")["data"]] == [thread.id]
    assert stranger.api.http.get("/minutebook/chats").status_code == 403


@pytest.fixture(scope="module")
def backend(api):
    environment = {"MINUTEBOOK_URL": api.url, "MINUTEBOOK_API_KEY": api.key, "PORT": str(port := free_port())}
    with (
        subprocess.Popen(
            [sys.executable, EXAMPLE / "backend.py"], env=os.environ | environment | {"no_proxy": "*"}
        ) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        try:
            wait_until(lambda: _answers(client))
            yield client
        finally:
            process.kill()


def _answers(client):
    try:
        return client.get("/").is_success
    except httpx.TransportError:
        return False


def test_the_example_shows_a_menu_and_takes_an_order(backend, upstream):
    grant = backend.post("/token").json()
    client = ChatKit(Api(grant["url"].removesuffix("/chatkit"), grant["token"]))
    thread = client.start(calling(call("show_menu")), tool_choice={"id": "show_menu"})
    (menu,) = thread.of("widget")

    _, refused = thread.act("lunch.order", {"dish": "Gravel"}, item_id=menu["id"])
    events = thread.act(**menu["widget"]["children"][1]["children"][0]["onClickAction"], item_id=menu["id"])
    thread.say(prompt := script(words=1))

    assert (refused["type"], refused["message"]) == ("error", "That is not on the menu.")
    assert outline(events) == ["stream_options", "replaced"]
    assert thread.by_id[menu["id"]]["widget"]["children"][1]["value"] == "Soup is on its way."
    assert "The user has ordered: Soup." in str(upstream.asked(prompt))


def test_the_examples_own_page_names_nothing_outside_and_holds_no_key(backend, api):
    page = backend.get("/").text

    assert "threads.custom_action" in page
    assert not re.search(rf"https?:|[\"'(]//|{api.key}", page)
