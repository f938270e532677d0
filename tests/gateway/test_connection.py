"""An answer's head waits for its first bytes, and nothing on the connection overtakes it."""

import asyncio
import re
from unittest.mock import Mock

import pytest
import uvicorn
from uvicorn.server import ServerState

from minutebook_gateway.web.connection import LimitedHttpProtocol


async def writes_for(request, then):
    """`then` is done to the connection as soon as the app has answered, or has asked for the body."""

    async def app(scope, receive, send):
        asyncio.get_running_loop().call_soon(then, connection)
        if scope["method"] == "POST":
            await receive()
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
        await send({"type": "http.response.body", "body": b"{}"})

    writes, state = [], ServerState()
    transport = Mock(write=writes.append, writelines=lambda pieces: writes.append(b"".join(pieces)))
    transport.get_extra_info.return_value, transport.is_closing = None, lambda: transport.close.called
    config = uvicorn.Config(app, log_config=None, access_log=False, proxy_headers=False)
    connection = LimitedHttpProtocol(timeout=1, wording=lambda *_: {}, config=config, server_state=state, app_state={})
    connection.connection_made(transport)
    connection.data_received(request)
    await asyncio.gather(*state.tasks)
    return writes


def send_nonsense(connection):
    connection.data_received(b"nonsense\r\n")


async def test_a_head_and_its_body_are_one_write():
    (write,) = await writes_for(b"GET / HTTP/1.1\r\n\r\n", LimitedHttpProtocol.shutdown)

    assert write.startswith(b"HTTP/1.1 200") and write.endswith(b"\r\n\r\n{}")


@pytest.mark.parametrize(
    ("sent", "then", "statuses"),
    [
        (b"HEAD / HTTP/1.1\r\n\r\n", LimitedHttpProtocol.shutdown, [200]),
        (b"HEAD / HTTP/1.1\r\n\r\n", send_nonsense, [200, 400]),
        (b"POST / HTTP/1.1\r\nexpect: 100-continue\r\ntransfer-encoding: chunked\r\n\r\n", send_nonsense, [100, 400]),
    ],
    ids=["HEAD and a shutdown", "HEAD and a refusal", "100 and a refusal"],
)
async def test_a_head_with_no_bytes_to_wait_for_is_neither_lost_nor_late(sent, then, statuses):
    written = b"".join(await writes_for(sent, then))

    assert list(map(int, re.findall(rb"HTTP/1.1 (\d+)", written))) == statuses
