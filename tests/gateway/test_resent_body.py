"""A body that is parsed only where it is new means what it would if it were parsed whole."""

import asyncio
import json
import threading
from functools import partial
from operator import is_
from random import Random
from unittest.mock import AsyncMock, Mock

import pytest

from minutebook_events.chat.resend_matching import ResentHistory
from minutebook_events.json_text import MAX_VALUES
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.recent_items import RecentItems
from minutebook_gateway.doors.anthropic import routes
from minutebook_gateway.doors.anthropic.request import MessageRequest
from minutebook_gateway.doors.anthropic.translation import imitated, passed_on
from minutebook_gateway.doors.responses.request import CreateResponseRequest
from minutebook_gateway.protocols.openai.chat_request import ChatRequest
from minutebook_gateway.web.request import GatewayRequest, json_object
from minutebook_gateway.web.resent_body import cut_up
from minutebook_gateway.web.validation import validated

LONG = {"role": "user", "content": "word " * 4000}
TOOLS = {
    ChatRequest: lambda name: {"type": "function", "function": {"name": name}},
    MessageRequest: lambda name: {"name": name, "input_schema": {"type": "object"}},
}


def parsed_where_new(*arguments):
    return (cut := cut_up(*arguments)) and cut.parsed()


def body_of(*messages, **fields):
    return json.dumps({"messages": [LONG, *messages], "max_tokens": 9, **fields}).encode()


def said(text, role="user"):
    return {"role": role, "content": text}


@pytest.mark.parametrize("model", TOOLS)
def test_any_mix_of_known_and_new_items_parses_as_the_whole_body_does(model):
    chance, recent = Random(0), RecentItems()
    messages = [said(text, role) for text in ("a", "é\n", "😀") for role in ("user", "assistant")]
    messages += [said([{"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}])]
    for _ in range(50):
        tools = [TOOLS[model](name) for name in chance.sample("abcd", chance.randrange(4))]
        body = body_of(*chance.choices(messages, k=chance.randrange(8)), tools=tools, seed=chance.randrange(2**64))
        assert (
            parsed_where_new(model, body, "ada", recent).model_dump()
            == validated(model, json_object(body)).model_dump()
        )


def test_a_message_is_reused_for_its_owner_alone_until_it_goes_unused_or_anything_is_erased():
    def first_message(owner="ada"):
        return parsed_where_new(ChatRequest, body_of(said("a")), owner, recent).messages[0]

    recent = RecentItems()
    known = first_message()
    assert first_message("bob") is not known
    for _ in range(3):
        recent.age()
        assert first_message() is known
    recent.age()
    recent.age()
    assert (again := first_message()) is not known
    recent.clear()
    assert first_message() is not again


@pytest.mark.parametrize(
    "body",
    [
        body_of({"role": "nobody"}),
        body_of(said("a"), continue_final_message=True),
        body_of(*[said("a")] * 20_000),
        body_of(*[said("a") | {"many": [0] * (MAX_VALUES // 4)}] * 5),
        body_of(said("a"), tools=None),
        body_of(said("a"))[:-1],
        body_of(said("a")).decode().encode("utf-16"),
    ],
    ids=["mistake", "mistake in the last", "too long", "too many values", "null", "cut", "utf-16"],
)
def test_an_odd_body_is_left_to_be_parsed_whole_even_if_its_messages_are_known(body):
    recent = RecentItems()
    assert parsed_where_new(
        ChatRequest, body_of(said("a"), said("a") | {"many": [0] * (MAX_VALUES // 4)}), "ada", recent
    )
    assert parsed_where_new(ChatRequest, body, "ada", recent) is None


def drafts_from_messages(*messages, recent, way=imitated):
    return way(parsed_where_new(MessageRequest, body_of(*messages), "ada", recent)).drafts


def test_a_known_turn_of_messages_is_converted_once_for_each_kind_of_model():
    recent, marked = RecentItems(), said([{"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}])
    ways = [imitated, partial(imitated, keeps_marks=True), partial(passed_on, search=None, headers={})]

    first, again = ([drafts_from_messages(marked, said("b"), recent=recent, way=way)[1] for way in ways] for _ in "12")

    assert all(map(is_, first, again))
    assert [bool(draft.parts[0].opaque) for draft in again] == [False, True, True]


def test_a_known_document_is_numbered_by_its_place_in_each_request():
    def document(text):
        source = {"type": "text", "media_type": "text/plain", "data": text}
        return said([{"type": "document", "source": source, "citations": {"enabled": True}}])

    recent, later = RecentItems(), (document("Grass is green."), document("The sky is blue."), said("Well?"))
    drafts_from_messages(*later[1:], recent=recent)

    assert drafts_from_messages(*later, recent=recent) == drafts_from_messages(*later, recent=RecentItems())


class RequestWithoutAServer(GatewayRequest):
    actor = gateway = None

    def __init__(self, body, recent):
        self.body, self.actor = AsyncMock(return_value=body), Mock(id="ada")
        self.gateway = Mock(recent_items=recent, settings=Mock(models={}))
        self.gateway.turns.assistants.catch_up_with = AsyncMock()
        self.gateway.turns.assistants.model_behind.return_value = "m"


@pytest.mark.parametrize(("kind", "in_threads"), [("text", []), ("document", [imitated])])
async def test_a_long_resent_turn_goes_to_a_thread_only_for_work_that_is_done_again(kind, in_threads, monkeypatch):
    text, recent = "word " * 100_000, RecentItems()
    source = {"type": "text", "media_type": "text/plain", "data": text}
    block = {"type": kind} | ({"text": text} if kind == "text" else {"source": source})
    monkeypatch.setattr(asyncio, "to_thread", to_thread := AsyncMock(wraps=asyncio.to_thread))

    for _ in range(2):
        to_thread.reset_mock()
        request = RequestWithoutAServer(body_of(said([block]), said("Well?")), recent)
        await routes._translated(request, await request.parsed_where_new(MessageRequest))
    await request.json()

    assert [call.args[0] for call in to_thread.call_args_list] == [*in_threads, json_object]


async def test_thousands_of_known_messages_are_converted_in_a_thread():
    body, recent = body_of(*[said("a")] * 3000), RecentItems()
    for _ in range(2):
        await (request := RequestWithoutAServer(body, recent)).parsed_where_new(ChatRequest)

    assert await request.in_thread_if_much_is_new(threading.get_ident) != threading.get_ident()


def test_a_requests_size_counts_its_tool_results_and_counts_less_once_they_are_known():
    body = body_of({"role": "tool", "tool_call_id": "1", "content": "x" * 300_000}, said("a"))
    request = parsed_where_new(ChatRequest, body, "ada", RecentItems()).to_turn_request(RequestIds())

    assert request.size > 300_000
    ResentHistory(request.drafts, "ada")
    assert request.size < 100_000


def test_a_known_message_has_the_mark_of_the_turns_that_it_follows_in_each_request():
    def marks(body, owner, recent):
        messages = parsed_where_new(ChatRequest, body, "ada", recent).messages
        return ResentHistory([message.draft for message in messages], owner).marks

    chance, recent = Random(0), RecentItems()
    messages = [said(text, role) for text in "ab" for role in ("system", "user", "assistant")]
    for _ in range(100):
        body, owner = body_of(*chance.choices(messages, k=chance.randrange(6))), chance.choice(["ada", "bob"])
        assert marks(body, owner, recent) == marks(body, owner, RecentItems())


def response_request(items, recent, **fields):
    return parsed_where_new(
        CreateResponseRequest, json.dumps({"input": [LONG, *items], **fields}).encode(), "ada", recent
    )


CALL = {"type": "function_call", "call_id": "1", "name": "read", "namespace": "files", "arguments": "{}"}


def test_any_mix_of_known_and_new_items_of_a_response_parses_as_the_whole_input_does():
    chance, recent = Random(0), RecentItems()
    output = {"type": "function_call_output", "call_id": "1", "output": "é", "status": None}
    choices = [said("a"), said("b", "assistant"), CALL, output, {"id": "msg_1"}, {"type": "new", "more": [1]}]
    for _ in range(50):
        request = response_request(items := chance.choices(choices, k=chance.randrange(8)), recent)
        whole = validated(CreateResponseRequest, {"input": [LONG, *items]})
        assert [each.model_dump() for each in request.input] == [each.model_dump() for each in whole.input]
        assert request.input_as_sent == whole.input_as_sent


def test_a_known_call_is_named_by_the_tools_of_each_request():
    def name_with(*namespaces):
        read = {"type": "function", "name": "read"}
        tools = [{"type": "namespace", "name": name, "description": "", "tools": [read]} for name in namespaces]
        request = response_request([CALL, said("a")], recent, tools=tools)
        return request.input[1].draft(request.tool_mapping).parts[0].name

    recent = RecentItems()
    alone, among_others, alone_again = name_with("files"), name_with("web", "files"), name_with("files")

    assert alone == alone_again == "read" and "files" in among_others
