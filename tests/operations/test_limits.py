"""Requests that are too big, too deep or too slow, on the gateway that waits only a second."""

import asyncio
import json
import re
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPResponse

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minutebook_events.json_size import surely_exceeds
from minutebook_events.json_text import parse_json
from minutebook_gateway.web.body_budget import BodyBudget
from tests.operations.support import entries
from tests.support.upstream import script, text
from tests.support.waiting import WAIT_TIMEOUT, wait_until

DOORS = {
    "/v1/chat/completions": lambda body: body["error"]["type"] and body["error"]["message"],
    "/v1/responses": lambda body: body["error"]["type"] and body["error"]["message"],
    "/v1/messages": lambda body: body["type"] == "error" and body["error"]["message"],
    "/api/v1/chats/new": lambda body: str(body["detail"]),
    "/chatkit": lambda body: body["error"]["message"],
    "/minutebook/chats": lambda body: body["error"]["code"] and body["error"]["message"],
    "/minutebook/sessions": lambda body: body["error"]["code"] and body["error"]["message"],
}


class RawConnection:
    def __init__(self, gateway):
        self._key, self.socket = gateway.api.key, socket.create_connection(("127.0.0.1", gateway.port), WAIT_TIMEOUT)
        self.close = self.socket.close

    def begin(self, path, rest):
        self.socket.sendall(f"POST {path} HTTP/1.1\r\nhost: here\r\nx-api-key: {self._key}\r\n{rest}".encode())

    def keep_sending(self, piece, every):
        """Until the gateway has something to say."""
        while not select.select([self.socket], [], [], every)[0]:
            self.socket.sendall(piece)

    def answer(self):
        (response := HTTPResponse(self.socket)).begin()
        self.request_id = response.headers["x-request-id"]
        assert self.request_id.startswith("req_")
        return response.status, json.loads(response.read())


def on_every_door(gateway, rest, piece, every):
    def ask(path):
        with closing(RawConnection(gateway)) as line:
            line.begin(path, rest)
            line.keep_sending(piece, every)
            status, body = line.answer()
            return status, DOORS[path](body), line.request_id

    with ThreadPoolExecutor(len(DOORS)) as pool:
        return list(pool.map(ask, DOORS))


CHUNKED = "transfer-encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("rest", "piece", "status", "words"),
    [
        pytest.param("x-long: ", b"x" * 9000, 431, "over 64 KiB", id="one header"),
        pytest.param("", b"x-many: x\r\n" * 900, 431, "over 64 KiB", id="headers"),
        pytest.param(f"x-long: {'x' * 70_000}\r\n\r\n", b"", 431, "over 64 KiB", id="a whole head"),
        pytest.param(f"{CHUNKED}0\r\nx-trailer: ", b"x" * 9000, 431, "over 64 KiB", id="a trailer"),
        pytest.param("content-length: 9000000000\r\n\r\n", b"", 413, "over the limit", id="an announced body"),
        pytest.param(CHUNKED, b"40000\r\n%b\r\n" % (b" " * 0x40000), 413, "over the limit", id="a chunked body"),
        pytest.param("no colon\r\n", b"", 400, "not valid HTTP", id="nonsense"),
    ],
)
def test_every_door_refuses_what_is_too_big_in_its_own_shape(deployment, rest, piece, status, words):
    for answered, message, _ in on_every_door(deployment.gateway, rest, piece, 0.002):
        assert answered == status and words in message


def test_every_door_refuses_headers_that_never_end(deployment):
    for status, message, _ in on_every_door(deployment.strict, "x-slow: ", b"x", 0.05):
        assert status == 408 and "headers did not arrive" in message


def test_every_door_refuses_a_body_that_drips_and_logs_it_so(deployment):
    for status, message, request_id in on_every_door(deployment.strict, "content-length: 99999\r\n\r\n", b" ", 0.05):
        assert status == 408 and "too slowly" in message
        wait_until(lambda id=request_id: entries(deployment, request_id=id, status=408))


def test_a_client_that_says_nothing_or_sends_on_after_its_refusal_is_dropped_but_a_long_answer_is_not(
    deployment, upstream
):
    strict, prompt = deployment.strict, script(words=2, hold=1)
    with (
        strict.api.streaming(prompt) as patient,
        closing(RawConnection(strict)) as silent,
        closing(RawConnection(strict)) as deaf,
    ):
        deaf.begin("/minutebook/chats", "content-length: 9000000000000\r\n\r\n")
        assert deaf.answer()[0] == 413
        with pytest.raises(ConnectionError):
            while True:
                deaf.socket.sendall(b" " * 9000)
        assert silent.socket.recv(1) == b""
        upstream.release(prompt)
        assert "".join(re.findall(r"w\d ", patient.read().decode())) == text(2)


def test_a_body_that_keeps_its_pace_may_take_longer_than_the_timeout(deployment):
    with closing(RawConnection(deployment.strict)) as line:
        line.begin("/minutebook/chats", f"content-length: {30 * 4000 + 2}\r\n\r\n")
        for _ in range(30):
            line.socket.sendall(b" " * 4000)
            assert not select.select([line.socket], [], [], 0.05)[0]
        line.socket.sendall(b"{}")
        assert line.answer()[0] == 201


def test_an_account_s_large_bodies_wait_for_each_other_and_keep_nobody_else_out(deployment, upstream):
    api, prompt, padding = deployment.strict.api, script(words=2, hold=1), " " * 5 * 2**20

    def post(client):
        return client.http.post("/v1/responses", content=iter([b'{"model": "absent", "input": "Hi"', body]))

    body = f"{padding}}}".encode()
    with api.streaming(prompt, unknown=padding) as holder:
        refused = post(api)
        assert (refused.status_code, "held_bodies_mb" in refused.text) == (429, True)
        assert [post(api.as_user("another")).status_code, api.complete("Hi").status_code] == [404, 200]
        upstream.release(prompt)
        holder.read()
    assert post(api).status_code == 404


async def test_a_body_that_waits_for_room_gets_it_when_it_is_given_back():
    room = BodyBudget(4, WAIT_TIMEOUT)
    await room.take("ada", 2)
    await room.take("bob", 2)
    waiting = asyncio.create_task(room.take("eve", 1))
    await asyncio.sleep(0)
    assert not waiting.done()
    room.give_back("ada", 1)
    await waiting


@pytest.mark.parametrize("path", DOORS)
def test_every_door_refuses_deep_nesting(api, path):
    for depth in (70, 200_000):
        answer = api.http.post(path, content=f'{{"title": {"[" * depth}{"]" * depth}}}')
        assert answer.status_code in (400, 422) and "nested more than 64" in DOORS[path](answer.json())


def test_a_flood_of_values_is_refused_before_it_is_parsed():
    with pytest.raises(ValueError, match="more than 500,000 values"):
        parse_json(b"nonsense" + b"[]," * 800_000)


def test_a_flood_of_mistakes_is_refused_at_the_first(api):
    parts = [{}] * 100_000
    for path, body, param in (
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": parts}]}, "messages.0.content.0"),
        ("/minutebook/chats/any/messages", {"content": parts}, "content.0"),
    ):
        assert api.http.post(path, json=body).json()["error"]["param"] == param


def test_anyone_may_ask_what_methods_a_guarded_route_has(api):
    assert "GET" in api.http.options("/minutebook/operations").headers["allow"]


def size_of(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(size_of, children))


TRICKY = st.text('"\\,[{a')


@given(st.recursive(TRICKY | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner), max_leaves=8))
@settings(max_examples=40)
def test_the_quick_count_never_refuses_what_is_within_the_limit(value):
    assert not surely_exceeds(json.dumps(value).encode("utf-16"), size_of(value))


def test_the_manual_of_the_api_needs_nothing_from_another_host(api):
    page = api.http.get("/minutebook/docs").text
    assert "/minutebook/chats/{chat_id}/messages" in page and "<script" not in page and "<link" not in page
    links = set(re.findall('href="(.*?)"', page))
    assert links - {f"#{id}" for id in re.findall('id="(.*?)"', page)} == {"/minutebook/docs/openapi.json"}
