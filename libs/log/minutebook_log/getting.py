"""Asks a stream's leader for one message. nats-py's `get_msg` does the same at three times the cost."""

from base64 import b64decode
from typing import Any, NamedTuple

from nats.js.errors import APIError
from pydantic_core import from_json, to_json

from minutebook_log.bus import CALL_TIMEOUT, Bus
from minutebook_log.transport import headers_in

_NO_MESSAGE = 10037


class Got(NamedTuple):
    subject: str
    sequence: int
    headers: dict[str, str]
    data: bytes


async def get_message(bus: Bus, stream: str, which: dict[str, Any]) -> Got | None:
    answer = from_json(
        (await bus.client.request(f"$JS.API.STREAM.MSG.GET.{stream}", to_json(which), CALL_TIMEOUT)).data
    )
    if error := answer.get("error"):
        if error.get("err_code") == _NO_MESSAGE:
            return None
        raise APIError.from_error(error)
    message = answer["message"]
    headers = headers_in(b64decode(message.get("hdrs", "")))
    return Got(message["subject"], message["seq"], headers, b64decode(message.get("data", "")))
