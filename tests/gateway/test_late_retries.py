"""A retry gets its stored answer, whatever has since become of the models and of the choices' bucket."""

from uuid import uuid4

import pytest

from tests.chatkit.client import ClientState, message
from tests.support.api import Api, frames
from tests.support.deployment import Deployment
from tests.support.upstream import GREETING, script
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def renamed(deployment, upstream, tmp_path_factory):
    """A gateway on the same log, which has none of the models that the calls named, and no worker for its own."""
    published = deployment.on_log(lambda log: log.published_models())
    with Deployment(deployment.servers, tmp_path_factory.mktemp("renamed"), {"new": {"upstream": upstream.url}}) as new:
        gateway = new.add("gateway")
        deployment.on_log(lambda log: log.publish_models(published))
        yield gateway.api


def said(text, role="user"):
    return {"role": role, "content": text}


def bodies(api):
    prompt = script(words=2)
    response = api.http.post("/v1/responses", json={"input": "Hi"}).json()
    stored = api.http.post("/api/v1/chats/new", json={"chat": {}}).json()["id"]
    question = {"id": "q", "role": "user", "content": prompt}
    return [
        ("/v1/chat/completions", {"messages": [said(prompt)], "n": 2}),
        ("/v1/completions", {"prompt": prompt}),
        ("/v1/messages", {"messages": [said(prompt)], "max_tokens": 9}),
        ("/v1/responses", {"input": prompt}),
        ("/v1/responses", {"input": prompt, "previous_response_id": response["id"]}),
        ("/v1/responses/compact", {"input": "Hi"}),
        ("/api/chat/completions", {"messages": [said(prompt)]}),
        ("/api/chat/completions", {"session_id": "s", "user_message": question, "id": "a"}),
        ("/api/chat/completions", {"chat_id": stored, "user_message": question, "id": "a"}),
        (f"/minutebook/chats/{api.post('/chats')['id']}/messages", {"content": prompt}),
    ]


def test_on_every_door_after_the_model_was_renamed(api, renamed):
    for path, body in bodies(api):
        request = {"json": body | {"model": "vendor"}, "headers": {"idempotency-key": uuid4().hex}}
        first = api.http.post(path, **request).raise_for_status()

        assert Api(renamed.url, api.key).http.post(path, **request).json() == first.json(), path


def test_a_threaded_call_is_found_with_its_choice_and_without(deployment, api, renamed, upstream):
    opening, prompt, key = uuid4().hex, script(words=2), {"idempotency-key": uuid4().hex}
    chat_id = api.complete(opening).headers["x-chat-id"]
    body = {"model": "vendor", "messages": [said(opening), said(GREETING, "assistant"), said(prompt)]}
    first = api.http.post("/v1/chat/completions", json=body, headers=key)
    late = Api(renamed.url, api.key)
    assert first.headers["x-chat-id"] == chat_id
    assert late.http.post("/v1/chat/completions", json=body, headers=key).json() == first.json()

    wait_until(lambda: len(api.get(f"/chats/{chat_id}")["messages"]) == 4 and api.get("/chats"))
    deployment.on_log(lambda log: log.bus.js.delete_key_value("minutebook_choices"))
    assert late.http.post("/v1/chat/completions", json=body, headers=key).json() == first.json()
    assert api.http.post("/v1/chat/completions", json=body | {"seed": 1}, headers=key).status_code == 422
    assert len(upstream.asked(prompt)) == 1


def test_chatkit_tells_a_repeated_message_again_and_stores_it_once(api, renamed):
    def twice(type, **params):
        body, key, screens = {"type": type, "params": params}, {"idempotency-key": uuid4().hex}, []
        for gateway in (api, Api(renamed.url, api.key)):
            with gateway.http.stream("POST", "/chatkit", json=body, headers=key) as answer:
                screens.append(screen := ClientState())
                for frame in frames(answer.raise_for_status()):
                    screen.apply(frame.data)
        assert [item["type"] for item in screens[0].items] == ["user_message", "assistant_message"]
        assert screens[0].items == screens[1].items
        return answer.headers["x-chat-id"]

    chat_id = twice("threads.create", input=message("Hi", model="vendor"))
    twice("threads.add_user_message", thread_id=chat_id, input=message("More", model="vendor"))
    assert len(api.get(f"/chats/{chat_id}")["messages"]) == 4


def test_open_webui_makes_and_clones_a_chat_once(api):
    def ids(path, **body):
        key = {"idempotency-key": uuid4().hex}
        return {api.http.post(f"/api/v1/chats/{path}", json=body, headers=key).json()["id"] for _ in range(2)}

    [chat_id] = ids("new", chat={"title": "Once"})
    assert len(ids(f"{chat_id}/clone")) == 1
