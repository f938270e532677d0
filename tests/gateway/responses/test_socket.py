import json

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from tests.gateway.responses.scripts import opened, turns
from tests.support.upstream import GREETING, script, text
from tests.support.waiting import wait_until

ENDINGS = ("error", "response.completed", "response.failed")


def send(socket, **body):
    socket.send(json.dumps({"type": "response.create", "model": "plain", **body}))


def ending(socket):
    return next(event for event in map(json.loads, socket) if event["type"] in ENDINGS)


def turn(socket, **body):
    send(socket, **body)
    return ending(socket)


def test_the_sdk_holds_a_conversation_over_a_socket(client):
    with client.responses.connect() as connection:
        connection.response.create(model="plain", input=script(words=3))
        completed = next(event for event in connection if event.type == "response.completed")

    assert completed.response.output_text == text(3)


def test_an_unstored_chain_works_on_its_socket_and_only_there(api, upstream):
    prompt = script(words=1)
    with opened(api) as socket, opened(api) as other:
        first = turn(socket, input="One", store=False)["response"]["id"]
        elsewhere = turn(other, input="Two", previous_response_id=first)
        turn(socket, input=prompt, store=False, previous_response_id=first)
        stale = turn(socket, input="Two", previous_response_id=first)

    assert turns(upstream, prompt) == [("user", "One"), ("assistant", GREETING), ("user", prompt)]
    assert (elsewhere["status"], elsewhere["error"]["code"]) == (400, "previous_response_not_found")
    assert stale["error"]["code"] == "previous_response_not_found"


def test_errors_leave_the_socket_open_and_a_failed_turn_forgets_its_parent(api):
    with opened(api) as socket:
        socket.send("{")
        assert "cannot be read as JSON" in ending(socket)["error"]["message"]
        assert turn(socket, type="response.steer")["error"]["param"] == "type"
        first = turn(socket, input="One", store=False)["response"]["id"]
        orphan = [{"type": "function_call_output", "call_id": "x", "output": ""}]

        assert turn(socket, input=orphan, previous_response_id=first)["error"]["param"] == "input"
        assert turn(socket, input="Two", previous_response_id=first)["error"]["code"] == "previous_response_not_found"
        assert turn(socket, input="Three")["type"] == "response.completed"


def test_turns_run_one_at_a_time_and_a_hang_up_cancels(api, client):
    with opened(api) as socket:
        send(socket, input=script(words=5, pace=0.01))
        send(socket, input=script(words=2, hold=1))
        assert ending(socket)["response"]["output"][0]["content"][0]["text"] == text(5)
        created = json.loads(socket.recv())

    assert created["sequence_number"] == 0
    wait_until(lambda: client.responses.retrieve(created["response"]["id"]).status == "cancelled")


def test_a_wrong_key_opens_no_socket_and_a_revoked_one_closes_it(api):
    key = api.post("/keys", name="socket")
    with pytest.raises(InvalidStatus), opened(api, "wrong"):
        pass

    with opened(api, key["key"]) as socket:
        api.http.delete(f"/minutebook/keys/{key['id']}")
        with pytest.raises(ConnectionClosedError, match="1008"):
            socket.recv()
