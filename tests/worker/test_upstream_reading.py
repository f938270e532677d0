import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_events.completion_run import parts_of
from minutebook_formats.upstream.chat.calls import ToolCallAssembler
from minutebook_formats.upstream.chat.coalesce import coalesce_chunks
from minutebook_formats.upstream.failures import from_response
from minutebook_formats.upstream.surrogates import SurrogateJoiner
from minutebook_worker.engines.upstream.sse import SseReader


def cut(whole, points):
    edges = [0, *sorted(point % (len(whole) + 1) for point in points), len(whole)]
    return [whole[start:end] for start, end in pairwise(edges)]


cuts = st.lists(st.integers(0, 500))


@given(st.lists(st.text(min_size=1).map(json.dumps).map(str.encode)), st.sampled_from([b"\n", b"\r\n", b"\r"]), cuts)
def test_events_are_the_same_wherever_the_bytes_are_cut(payloads, newline, points):
    body = b"".join(newline.join([b": comment", b"data: " + payload, b"", b""]) for payload in payloads)
    reader = SseReader()

    assert [event for piece in cut(body, points) for event in reader.feed(piece)] + reader.finish() == payloads


@given(st.text(), cuts)
def test_characters_are_whole_wherever_their_halves_are_cut(text, points):
    data = text.encode("utf-16-le")
    units = "".join(chr(int.from_bytes(data[at : at + 2], "little")) for at in range(0, len(data), 2))
    characters = SurrogateJoiner()

    assert "".join(map(characters.feed, cut(units, points))) + characters.finish() == text


def fragment(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment("fn", index=0, id="a"), fragment(None, '{"x": 1}', index=0), fragment("g", "", index=1, id="b")],
        [fragment("fn", {"x": 1}, index=0, id="a"), fragment("g", {}, index=0, id="b")],
        [fragment("fn", '{"x"'), fragment(None, ": 1}"), fragment("g", "{}")],
        [fragment("f", index=3), fragment("n", index=3), fragment("", '{"x": 1}', index=3), fragment("g", index=7)],
        [
            fragment("fn", '{"x"', index=0, id="a"),
            fragment("fn", ": 1}", index=0, id="a"),
            fragment("g", index=1, id="a"),
        ],
    ],
    ids=["usual", "one index for all", "no index", "name in pieces", "repeated heads and ids"],
)
def test_every_servers_way_of_sending_calls_gives_the_same_calls(fragments):
    calls = ToolCallAssembler(may_call=bool)

    parts = parts_of([*(delta for each in fragments for delta in calls.feed(each)), *calls.finish(cut=False)])

    assert [(part.name, part.arguments) for part in parts] == [("fn", '{"x": 1}'), ("g", "{}")]
    assert len({part.id for part in parts} - {""}) == 2


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "inf"}, None),
    ],
)
def test_retry_after_is_read_in_each_of_its_forms(headers, seconds):
    assert from_response(429, headers, b"").problem.retry_after == seconds


def test_retry_after_may_be_a_date():
    date = format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)

    assert 80_000 < from_response(503, {"retry-after": date}, b"<html>").problem.retry_after <= 86_400


def test_plain_neighbours_are_joined_and_what_came_before_a_broken_chunk_is_kept():
    def chunk(**delta):
        return {"choices": [{"delta": delta}]}

    def arriving():
        yield from (chunk(content="a"), chunk(content="b"), chunk(content="c", reasoning="r"), chunk(content="d"))
        raise ValueError

    seen = []
    with pytest.raises(ValueError):
        seen.extend(coalesce_chunks(arriving()))
    assert seen == [chunk(content="ab"), chunk(content="c", reasoning="r"), chunk(content="d")]


@given(st.lists(st.sampled_from([b"data: a", b"data: ", b"data:b", b": note", b"\n", b"\n\n", b"\r"])))
def test_a_whole_body_gives_the_same_events_as_its_bytes_one_by_one(pieces):
    body, at_once, slowly = b"data: " + b"".join(pieces) + b"\n\n", SseReader(), SseReader()

    assert at_once.feed(body) == [event for byte in body for event in slowly.feed(bytes([byte]))]
