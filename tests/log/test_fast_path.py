import asyncio
from itertools import pairwise
from uuid import uuid4

import nats.errors
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nats.aio.client import Client

from minutebook_log.nats import fast_path
from minutebook_log.nats.fast_path import FastPath, NatsMessage, header

HEAD = b"NATS/1.0\r\nAfter: 7\r\n\r\n"
payloads = st.lists(st.sampled_from([b"\r\n", b"MSG a 2 1", b"PING", b"\0"])).map(b"".join)
messages = st.builds(NatsMessage, st.just("a.b"), st.sampled_from(["", "c"]), st.sampled_from([b"", HEAD]), payloads)


def on_the_wire(message, number):
    size = len(message.head) + len(message.data)
    verb, sizes = ("HMSG", f"{len(message.head)} {size}") if message.head else ("MSG", size)
    line = " ".join(filter(None, map(str, (verb, message.subject, number, message.reply, sizes))))
    return b"%b\r\n%b%b\r\n+OK\r\n" % (line.encode(), message.head, message.data)


@given(st.lists(messages), st.lists(st.integers(0, 400)))
def test_messages_are_the_same_wherever_the_bytes_are_cut(sent, cuts):
    async def hear():
        client, heard = Client(), []
        number = FastPath(client).listen("a.b", heard.append)
        data = b"".join(on_the_wire(message, number) + on_the_wire(message, number + 1) for message in sent)
        for start, end in pairwise([0, *sorted(cuts), None]):
            await client._ps.parse(data[start:end])
        return heard

    assert asyncio.run(hear()) == sent


async def test_it_and_the_client_hear_each_other_in_order(log):
    bus, subject, heard = log.bus, uuid4().hex, asyncio.Queue()
    bus.fast_path.listen(subject, heard.put_nowait)
    theirs = await bus.client.subscribe(subject)
    await bus.client.publish(subject, b"first", headers={"After": "1"})
    bus.fast_path.publish(subject, b"second", headers="After: 2\r\n")

    ours, others = [await heard.get() for _ in range(2)], [await theirs.next_msg(60) for _ in range(2)]

    assert [(each.data, header(each.head, "After")) for each in ours] == [(b"first", "1"), (b"second", "2")]
    assert [(each.data, each.headers["After"]) for each in others] == [(b"first", "1"), (b"second", "2")]


async def test_a_listener_outlasts_the_connection(log):
    bus, subject, heard = log.bus, uuid4().hex, asyncio.Queue()
    bus.fast_path.listen(subject, heard.put_nowait)
    await bus.client.flush()
    await bus.client._process_op_err(ConnectionResetError())

    await bus.with_retries(lambda: bus.client.publish(subject, b"again"))

    assert ((await heard.get()).data, bus.client.stats["reconnects"] > 0) == (b"again", True)


async def test_a_request_fails_when_nobody_listens_or_nobody_answers(log, monkeypatch):
    subject = uuid4().hex
    with pytest.raises(nats.errors.NoRespondersError):
        await log.bus.fast_path.request(subject, b"")

    log.bus.fast_path.listen(subject, lambda _: None)
    monkeypatch.setattr(fast_path, "CALL_TIMEOUT", 0.01)
    with pytest.raises(TimeoutError):
        await log.bus.fast_path.request(subject, b"")


async def test_the_last_bytes_of_a_lost_connection_do_not_reach_the_next():
    client, heard = Client(), []
    data = on_the_wire(message := NatsMessage("a.b", "", b"", b"whole"), FastPath(client).listen("a.b", heard.append))

    client._status = Client.RECONNECTING
    await client._ps.parse(data[:17])
    client._status = Client.CONNECTING
    await client._ps.parse(data)

    assert heard == [message]


async def test_an_answer_to_a_message_that_wants_none_leaves_the_connection_whole(log):
    await log.bus.publish("", b"an answer")

    assert await log.record.last(f"chat.{uuid4().hex}") is None
    assert log.bus.client.stats["reconnects"] == 0
