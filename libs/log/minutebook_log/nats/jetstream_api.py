"""The JetStream calls that replies are made of. nats-py's own do the same at three times the cost."""

from typing import Any, NamedTuple

from nats.js.errors import APIError
from pybase64 import b64decode
from pydantic_core import from_json, to_json

from minutebook_log.nats.bus import Bus
from minutebook_log.nats.messages import AppendConflict

_NO_MESSAGE = 10037


class FetchedMessage(NamedTuple):
    subject: str
    sequence: int
    head: bytes
    data: bytes


async def store_message(bus: Bus, subject: str, data: bytes, headers: str) -> int:
    answer = from_json((await bus.fast_path.request(subject, data, headers)).data)
    if error := answer.get("error"):
        raise APIError.from_error(error)
    if answer.get("duplicate"):
        raise AppendConflict
    return int(answer["seq"])


async def sequences_of(bus: Bus, stream: str) -> tuple[int, int]:
    """The stream's first and last sequences. Once it is emptied, the first is one past the last."""
    state = (await info_of(bus, stream))["state"]
    return state["first_seq"], state["last_seq"]


async def info_of(bus: Bus, stream: str) -> Any:
    answer = from_json((await bus.fast_path.request(f"$JS.API.STREAM.INFO.{stream}", b"")).data)
    if error := answer.get("error"):
        raise APIError.from_error(error)
    return answer


async def get_message(bus: Bus, stream: str, which: dict[str, Any]) -> FetchedMessage | None:
    """Fetches one message from the stream's leader."""
    answer = from_json((await bus.fast_path.request(f"$JS.API.STREAM.MSG.GET.{stream}", to_json(which))).data)
    if error := answer.get("error"):
        if error.get("err_code") == _NO_MESSAGE:
            return None
        raise APIError.from_error(error)
    message = answer["message"]
    head, data = b64decode(message.get("hdrs", "")), b64decode(message.get("data", ""))
    return FetchedMessage(message["subject"], message["seq"], head, data)
