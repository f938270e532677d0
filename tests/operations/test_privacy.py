"""Marked text goes in by every way that there is, and comes out in no log, metric or trace."""

import json
import re
import socket
from secrets import token_hex

from websockets.sync.client import connect

from minutebook_gateway.doors import anthropic, chatkit, native, openai, openwebui, responses
from tests.operations.support import Scrape, entries
from tests.operations.test_traces import traced, whole
from tests.support.upstream import script
from tests.tools.scripts import call, calling, endings_of

MARK = f"marked{token_hex(6)}"
DOORS = (anthropic, chatkit, native, openai, openwebui, responses)
HEADERS = ("user-agent", "x-request-id", "traceparent", "baggage", "x-forwarded-for", "referer", "last-event-id")
FIELDS = ("model", "content", "title", "name", "email", "password", "query", "type", "input", "messages", MARK)


def bodies(prompt, model):
    turn = {"model": model, "messages": [{"role": "user", "content": prompt}], "max_tokens": 9, "user": MARK}
    words = [{"type": "input_text", "text": prompt}]
    typed = {"content": words, "attachments": [], "inference_options": {"model": model}}
    return {
        "/v1/chat/completions": turn,
        "/v1/completions": {"model": model, "prompt": prompt},
        "/v1/messages": turn | {"system": MARK, "stream": True},
        "/v1/responses": {"model": model, "input": prompt, "metadata": {MARK: MARK}},
        "/api/chat/completions": turn,
        "/chatkit": {"type": "threads.create", "params": {"input": typed}},
    }


def talk_on_every_door(api):
    refusal = {"status": 400, "body": {"error": {"message": MARK, "code": MARK, "type": MARK}}}
    for steps, model in (({"deltas": [MARK]}, "plain"), ({"fail": [refusal]}, "plain"), ({}, MARK)):
        for path in bodies("", model):
            answer = api.http.post(path, json=bodies(script(note=MARK, **steps), model)[path])
            assert "fail" in steps or MARK in answer.text, path
    with connect(f"ws{api.url[4:]}/v1/responses?{MARK}", additional_headers={"x-api-key": api.key}, proxy=None) as line:
        for message in (MARK, json.dumps({"type": "response.create", "model": MARK, "input": MARK})):
            line.send(message)
            assert json.loads(line.recv())["type"] == "error"


def call_tools(api):
    prompt = calling(call("blab", text=MARK), call("calculator", expression=MARK), then=[MARK])
    assert endings_of(api.finished(api.send(prompt, tool_ids=["blab", "calculator"]))) == ["failed", "failed"]
    api.finished(api.send(calling(call(MARK)), tool_ids=["calculator"]))


def misuse_every_route(api):
    routes = (route for door in DOORS for route in door.router.routes)
    paths = {route.path_format: route.methods - {"OPTIONS"} for route in routes}
    assert len(paths) > 100
    headers, user = dict.fromkeys(HEADERS, MARK), api.as_user(MARK)
    for path, methods in (paths | {f"/{MARK}": ["get"], f"/v1/{MARK}": ["post"]}).items():
        for method in methods:
            address = f"{re.sub('{.*?}', MARK, path)}?{MARK}={MARK}&q={MARK}&text={MARK}"
            user.http.request(method, address, json=dict.fromkeys(FIELDS, MARK), headers=headers)
    parent = {"traceparent": f"00-{token_hex(16)}-{token_hex(8)}-01", "tracestate": f"theirs={MARK}"}
    assert api.http.post("/v1/responses", content=f"{{{MARK}", headers=parent).status_code == 400
    assert api.http.get("/v1/models", headers={"authorization": f"Bearer {MARK}"}).status_code == 401
    return user.key


def speak_nonsense(port):
    with socket.create_connection(("127.0.0.1", port)) as line:
        line.sendall(f"{MARK} /{MARK} HTTP/1.1\r\n\r\n".encode())
        assert line.recv(12) == b"HTTP/1.1 400"


def test_no_text_and_no_key_reaches_a_log_a_metric_or_a_trace(deployment, api):
    talk_on_every_door(api)
    call_tools(api)
    key = misuse_every_route(api)
    speak_nonsense(deployment.gateway.port)
    # Each process exports in order, so once this trace is whole, all before it have come.
    whole(deployment, traced(api, calling(call("calculator", expression="1")), tool_ids=["calculator"])[0], 10)

    traces = b"".join(deployment.collector.exports).decode("latin-1")
    for told in (deployment.logs(), Scrape(api).text, traces):
        assert "/minutebook/chats/{chat_id}/messages" in told
        assert [secret for secret in (MARK, key, api.key) if secret in told] == []
    said = " ".join(line["message"] for line in entries(deployment, role="tools"))
    assert "some.library: Cannot handle %r" in said and "Nothing caught RuntimeError" in said
