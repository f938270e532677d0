import re

import pytest

from tests.support.upstream import script


def test_the_document_names_files_that_are_served_and_may_be_kept(api):
    addresses = re.findall(r'(?:href|src)="([^"]+)"', api.http.get("/").text)
    answers = [api.http.get(address) for address in addresses]

    assert {answer.headers["content-type"].partition(";")[0] for answer in answers} == {
        *("text/css", "text/javascript", "image/svg+xml")
    }
    assert all("immutable" in answer.headers["cache-control"] for answer in answers)
    assert api.http.get("/page/another-edition/js/main.js").headers["cache-control"] == "no-cache"
    assert api.http.get("/page/any/%2e%2e/routes.py").status_code == 404


@pytest.mark.parametrize("path", ["/operations", "/latency"])
def test_operations_are_for_admins(api, path):
    assert api.http.get(f"/minutebook{path}").status_code == 403


def test_operations_and_latency_count_a_reply_and_show_nothing_of_it(api, deployment, upstream):
    sent = api.send(prompt := script(deltas=["marmalade"], hold=0))
    api.get("/replies")  # Waits for the views, which `/operations` does not.
    during = deployment.api.get("/operations")
    upstream.release(prompt)
    api.finished(sent)
    today = deployment.api.get("/latency", model="plain")["data"][-1]

    assert sent["reply_id"] in [reply["reply_id"] for reply in during["replies"]]
    assert "marmalade" not in str(during)
    assert 0 < today["first_output_p50"] <= today["whole_p50"] <= today["whole_p95"]
    assert deployment.api.get("/latency", model="no such\0model")["data"] == []


def test_an_owners_search_finds_their_deleted_chats_and_nobody_elses(api, deployment):
    own = api.send("A damson", reply=False)["chat_id"]
    deployment.api.send("Another damson", reply=False)
    api.http.delete(f"/minutebook/chats/{own}").raise_for_status()

    found = api.post("/searches", text="damson")["data"]

    assert api.http.post("/minutebook/searches", json={"text": "damson", "account": "admin"}).status_code == 400
    assert [(chat["chat_id"], chat["hidden"]) for chat in found] == [(own, True)]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/markdown", {"texts": ["x"] * 201}, 400),
        ("/markdown", {"texts": "x"}, 400),
        ("/markdown", {"texts": ["x" * 2**20]}, 413),
        ("/chats/CHAT/actions", {"action": {"type": "nobody.handles.this"}}, 400),
    ],
)
def test_bad_input_is_refused_with_its_cause(api, path, body, status):
    answer = api.http.post(f"/minutebook{path}".replace("CHAT", api.post("/chats")["id"]), json=body)

    assert (answer.status_code, bool(answer.json()["error"]["message"])) == (status, True)
