"""OpenAI's Responses API. It holds requests to the SDK's types and to the rules in OpenAI's docs."""

import json
import uuid
from functools import cache
from typing import get_type_hints

from aiohttp import web
from openai.types import responses as sdk
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from pydantic import TypeAdapter, ValidationError

from tests.providers import stand_in
from tests.providers.chat_stand_in import Complaint, require
from tests.providers.stand_in import KEY, Heard, StandIn, answer_to

FIELDS = {*ResponseCreateParamsBase.__annotations__, "stream", "client_metadata"}
EFFORTS = ("minimal", "low", "medium", "high")
NEW = "from_the_future"
"""Begins the name of a field, or the type of an item or a tool, that the vendor has and its SDK does not yet."""
TOO_LONG = {"type": "invalid_request_error", "code": "context_length_exceeded", "param": "input"}
TOO_LONG |= {"message": "Your input exceeds the context window of this model."}
TEXT_EVENTS = {"output_text": "output_text", "refusal": "refusal", "summary_text": "reasoning_summary_text"}


@cache
def adapter(field):
    types = {"input": sdk.ResponseInputItemParam, "tools": sdk.ToolParam}
    return TypeAdapter(types.get(field) or get_type_hints(ResponseCreateParamsBase)[field])


def known(value):
    if isinstance(value, dict):
        return {name: known(each) for name, each in value.items() if not name.startswith(NEW)}
    return [known(each) for each in value if not is_new(each)] if isinstance(value, list) else value


def is_new(value):
    return isinstance(value, dict) and str(value.get("type")).startswith(NEW)


def check_type(field, value):
    def read(each):  # The SDK's lists are `Iterable`, which is checked only as it is read.
        if isinstance(each, dict):
            return {name: read(inner) for name, inner in each.items()}
        return each if isinstance(each, str) or not hasattr(each, "__iter__") else list(map(read, each))

    try:
        read(adapter(field).validate_python(known(value), extra="forbid"))
    except ValidationError:
        raise Complaint(f"Invalid value in '{field}': {json.dumps(value)[:300]}") from None


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}{uuid.uuid4().hex[:18]}"


def message(*content, **fields):
    content = [{"type": "output_text", "text": each} if isinstance(each, str) else each for each in content]
    content = [{"annotations": [], "logprobs": []} | each if "text" in each else each for each in content]
    return {
        "type": "message",
        "id": new_id("msg"),
        "role": "assistant",
        "status": "completed",
        "content": content,
    } | fields


class ResponsesStandIn(StandIn):
    """An entry in `scripted` is the fields of the next response, in place of what the pretend model would say."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.scripted, self._sealed, self._led_by = [], {}, {}

    def routes(self):
        return [web.post(f"{self.prefix}/responses", self.respond)]

    def reasoning(self, *summary):
        item = {"type": "reasoning", "id": new_id("rs"), "encrypted_content": new_id("gAAAA")}
        self._sealed[item["encrypted_content"]] = item["id"]
        return item | {"summary": [{"type": "summary_text", "text": text} for text in summary]}

    async def respond(self, request):
        self.requests.append(body := await request.json())
        try:
            self.check_access(request)
            self.check(body)
        except Complaint as complaint:
            self.complaints.append(str(complaint))
            return web.json_response(
                {"error": {"message": str(complaint), "type": "invalid_request_error"}}, status=400
            )
        head = {"id": new_id("resp"), "object": "response", "model": self.reported_model, "output": []}
        response = head | {"status": "completed", "usage": self.usage(False)}
        response |= self.scripted.pop(0) if self.scripted else self.answer(body)
        self.note_pairs(response["output"], body)
        headers = {"x-request-id": f"req_{uuid.uuid4().hex}"}
        if not body["stream"]:
            return web.json_response(response, status=400 if response.get("error") else 200, headers=headers)
        events = enumerate(self.events(head | {"status": "in_progress"}, response))
        frames = (f"event: {e['type']}\ndata: {json.dumps(e | {'sequence_number': n})}\n\n" for n, e in events)
        return web.Response(text="".join(frames), content_type="text/event-stream", headers=headers)

    def check_access(self, request):
        require(request.headers.get("authorization") == f"Bearer {KEY}", "No key was given.")

    def check(self, body):
        for name, value in known(body).items():
            require(name in FIELDS, f"Unknown parameter: '{name}'.")
            if name not in ("input", "tools", "stream", "client_metadata"):
                check_type(name, value)
        require(body["model"] == self.model, "The model does not exist.")
        require(body.get("store") is False, "The response would be kept for 30 days.")
        require(body.get("temperature", 1) == 1 and "top_p" not in body, "Unsupported parameter: 'temperature'.")
        require(16 <= body.get("max_output_tokens", 16) <= 128_000, "Invalid 'max_output_tokens'.")
        require(body.get("reasoning", {}).get("effort", "low") in EFFORTS, "Unsupported value of 'reasoning.effort'.")
        require("tool_choice" not in body or body.get("tools"), "'tool_choice' needs 'tools'.")
        for tool in (tool for tool in body.get("tools", ()) if not tool["type"].startswith(NEW)):
            check_type("tools", {"strict": None, "parameters": None} | tool if tool["type"] == "function" else tool)
        names = [tool["name"] for tool in body.get("tools", ()) if "name" in tool]
        require(len(names) == len(set(names)), "Two tools have one name.")
        self.check_input([item for item in body["input"] if not item.get("type", "").startswith(NEW)])

    def check_input(self, items):
        ids, calls = {item.get("id") for item in items}, {}
        for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
            kind = item.get("type", "message")
            is_output = kind == "reasoning" or (item.get("role") == "assistant" and isinstance(item["content"], list))
            check_type("input", {"id": "optional"} | item if is_output else item)
            require(self._led_by.get(item.get("id")) in {None, *ids}, "An item came without its reasoning item.")
            if kind == "reasoning":
                require(not item.get("content"), "Invalid 'content': Expected an array with maximum length 0.")
                sealed = self._sealed.get(item.get("encrypted_content"))
                require(sealed, "The encrypted content could not be verified.")
                require(item.get("id", sealed) == sealed, "Encrypted content item_id did not match the item's id.")
                require("status" not in item, "Unknown parameter: 'status'.")
                require(following.get("role") != "user", "Reasoning came without its required following item.")
            elif kind.endswith("_call_output"):
                require(calls.pop(item["call_id"], None) == kind.removesuffix("_output"), "No tool call found.")
            elif "call_id" in item:
                require(len(item["call_id"]) <= 64, "Invalid 'call_id': string too long.")
                calls[item["call_id"]] = kind
        require(not calls, "No tool output found for a call.")

    def note_pairs(self, output, body):
        reasoning = None
        for item in output:
            if item["type"] == "reasoning":
                reasoning = item["id"]
                if "reasoning.encrypted_content" not in body.get("include", ()):
                    del item["encrypted_content"]
            elif reasoning and "id" in item:
                self._led_by[item["id"]] = reasoning

    def heard(self, body):
        asked = [item for item in body["input"] if item.get("role") == "user"][-1]["content"]
        results = [item["output"] for item in body["input"] if item.get("type") == "function_call_output"]
        pieces = [*asked, *(piece for result in results if isinstance(result, list) for piece in result)]
        return Heard(
            question="".join(piece.get("text", "") for piece in asked),
            images=sum(piece["type"] == "input_image" for piece in pieces),
            files=sum(piece["type"] == "input_file" for piece in pieces),
            tools=[tool["name"] for tool in body.get("tools", ()) if tool["type"] == "function"],
            results=[result if isinstance(result, str) else result[0]["text"] for result in results],
            wants_json=body.get("text", {}).get("format", {"type": "text"})["type"] != "text",
            reasons=body.get("reasoning", {}).get("effort", "minimal") != "minimal",
        )

    def answer(self, body):
        answer = answer_to(heard := self.heard(body))
        if heard.reasons and heard.results and not any(item.get("type") == "reasoning" for item in body["input"]):
            self.complaints.append("The reasoning that led to the calls was lost.")
        if answer.ending == "too_long":
            return {"status": "failed", "error": TOO_LONG, "usage": None}
        shown = [answer.reasoning] if body.get("reasoning", {}).get("summary") else []
        output = [self.reasoning(*shown)] if answer.reasoning else []
        if answer.text:
            piece = {"type": "refusal", "refusal": answer.text} if answer.ending == "refusal" else answer.text
            output.append(message(piece, status="incomplete" if answer.ending == "length" else "completed"))
        for name, arguments in answer.calls:
            call = {"type": "function_call", "id": new_id("fc"), "call_id": new_id("call"), "status": "completed"}
            output.append(call | {"name": name, "arguments": json.dumps(arguments)})
        cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return {"output": output, "usage": self.usage(answer.reasoning)} | (cut if answer.ending == "length" else {})

    def usage(self, reasoned):
        written = stand_in.TEXT_TOKENS + (reasoning := stand_in.REASONING_TOKENS * bool(reasoned))
        return {
            "input_tokens": stand_in.PROMPT_TOKENS,
            "input_tokens_details": {"cached_tokens": stand_in.CACHED_TOKENS, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": reasoning},
            "total_tokens": stand_in.PROMPT_TOKENS + written,
        }

    def events(self, begun, response):
        yield {"type": "response.created", "response": begun}
        for index, item in enumerate(response["output"]):
            yield from item_events(index, item)
        if response.get("error"):
            yield {"type": "error", "error": response["error"]}
        yield {"type": f"response.{response['status']}", "response": response}


def item_events(index, item):
    def event(name, **fields):
        return {"type": f"response.{name}", "output_index": index, "item_id": item.get("id"), **fields}

    empty = {"content": [], "summary": [], "arguments": "", "input": "", "status": "in_progress"}
    yield event("output_item.added", item={name: empty.get(name, value) for name, value in item.items()})
    field = {"message": "content", "reasoning": "summary"}.get(item["type"])
    for number, piece in enumerate(item.get(field, ())):
        text, place = piece.get("text") or piece["refusal"], {f"{field}_index": number}
        yield from (event(f"{TEXT_EVENTS[piece['type']]}.delta", delta=half, **place) for half in (text[:4], text[4:]))
    if item["type"] == "function_call":
        halves = item["arguments"][:4], item["arguments"][4:]
        yield from (event("function_call_arguments.delta", delta=half) for half in halves)
    yield event("output_item.done", item=item)


class AzureResponses(ResponsesStandIn):
    prefix = "/openai"

    @property
    def settings(self):
        return super().settings | {"upstream": f"{self.url}?api-version=2025-04-01-preview"}

    def check_access(self, request):
        require(request.headers.get("api-key") == KEY, "No key was given.")
        require(dict(request.query) == {"api-version": "2025-04-01-preview"}, "No version was given.")
