import asyncio
from uuid import uuid4

from minutebook_log.nats.layout import ROOT


def new_subject():
    return f"{ROOT}.test.{uuid4().hex}"


async def echo(data):
    return data


async def test_bodies_pass_as_they_are_while_the_block_lasts(log):
    bus, subject = log.bus, new_subject()
    async with bus.serve(subject, echo):
        for body in (b"", b'{"a":  1}', b"123", b"\xff\x00"):
            assert await bus.request(subject, body, 30) == body
        assert len(await bus.request(subject, bytes(bus.largest_request), 30)) == bus.largest_request
    assert await bus.request(subject, b"anyone?", 30) is None
    assert bus.reconnections == 0


async def test_none_and_a_failure_send_no_reply_and_no_body_is_logged(log, caplog):
    async def handler(data):
        if data == b"a-private-word":
            raise ValueError(data)
        return data or None

    bus, subject = log.bus, new_subject()
    inbox = await bus.client.subscribe(bus.client.new_inbox())
    caplog.set_level("DEBUG")
    async with bus.serve(subject, handler):
        for body in (b"", b"a-private-word", b"last"):
            await bus.client.publish(subject, body, reply=inbox.subject)
        assert (await inbox.next_msg(30)).data == b"last"
    assert "ValueError" in caplog.text
    assert "a-private-word" not in caplog.text


async def test_a_concurrent_handler_keeps_nobody_waiting(log):
    both = asyncio.Barrier(2)

    async def meet(data):
        await both.wait()
        return data

    bus, subject = log.bus, new_subject()
    async with bus.serve(subject, meet, concurrently=True):
        assert await asyncio.gather(bus.request(subject, b"a", 30), bus.request(subject, b"b", 30)) == [b"a", b"b"]
