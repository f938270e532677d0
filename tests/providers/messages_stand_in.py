"""Anthropic's Messages API, as Anthropic serves it, and as Bedrock and Vertex wrap it."""

import hmac
import json
import struct
import zlib
from base64 import b64encode
from uuid import uuid4

from aiohttp import web

from tests.providers import messages_rules, stand_in
from tests.providers.chat_stand_in import Complaint, require
from tests.providers.messages_rules import PromptCache, blocks_in
from tests.providers.stand_in import KEY, Heard, StandIn, answer_to

_ENDINGS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "refusal": "refusal"}


def error(type, message):
    return {"type": "error", "error": {"type": type, "message": message}}


def events_of(message):
    begun = {name: message[name] for name in ("id", "type", "role", "model")}
    usage = {name: value for name, value in message["usage"].items() if name != "output_tokens_details"}
    empty = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": begun | empty}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        start, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    delta = {name: message[name] for name in ("stop_reason", "stop_sequence", "stop_details") if name in message}
    rest = {name: message[name] for name in message.keys() - {*begun, *delta, *empty}}
    counts = {name: value for name, value in message["usage"].items() if name.startswith(("output", "iterations"))}
    yield {"type": "message_delta", "delta": delta, "usage": counts} | rest
    yield {"type": "message_stop"}


def _in_pieces(block):
    def deltas(type, name, text):
        return [{"type": type, name: text[at : at + 7]} for at in range(0, len(text), 7)]

    match block:
        case {"type": "text"}:
            cited = [{"type": "citations_delta", "citation": each} for each in block.get("citations", ())]
            start = {"text": ""} | ({"citations": []} if cited else {})
            return start, cited + deltas("text_delta", "text", block["text"])
        case {"type": "thinking"}:
            signed = {"type": "signature_delta", "signature": block["signature"]}
            return {"thinking": "", "signature": ""}, [*deltas("thinking_delta", "thinking", block["thinking"]), signed]
        case {"input": given}:
            return {"input": {}}, deltas("input_json_delta", "partial_json", json.dumps(given) if given else "")
        case {"type": "compaction"}:
            return {"content": None}, [{"type": "compaction_delta", "content": block["content"]}]
    return {}, []


class Anthropic(StandIn):
    """`scripts` maps words in the last question to the next answers, each a few fields of a message.

    An answer's `fails` is a status, and its `breaks` says after how many events an error comes instead.
    """

    output_limit = 64_000
    is_recent = False
    content_type = "text/event-stream"

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.cache, self.scripts, self.betas = PromptCache(), {}, []

    def routes(self):
        return [web.post("/v1/messages", self.answer), web.post("/v1/messages/count_tokens", self.answer)]

    def unwrapped(self, request, body):
        """The body and the betas as Anthropic itself would get them."""
        key = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        require(key == KEY, "invalid x-api-key")
        self.version = request.headers.get("anthropic-version")
        require(self.version in ("2023-06-01", "2026-10-21"), "anthropic-version: header is required")
        require(self.version == "2023-06-01" or not {"temperature", "top_p", "top_k"} & body.keys(), "no sampling")
        require(body.get("model") == self.model, "model: not found")
        return body, request.headers.get("anthropic-beta", "").split(",")

    def frame(self, event):
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()

    def refusal(self, status, type, message):
        return web.json_response(error(type, message), status=status, headers={"retry-after": "0"})

    async def answer(self, request):
        try:
            self.requests.append(await request.json())
            body, self.betas = self.unwrapped(request, await request.json())
            messages_rules.check(body, self.betas, is_recent=self.is_recent, output_limit=self.output_limit)
            self._check_signatures(body)
        except Complaint as complaint:
            self.complaints.append(str(complaint))
            return self.refusal(400, "invalid_request_error", str(complaint))
        if (message := self._message(body)) is None:
            return self.refusal(400, "invalid_request_error", "prompt is too long: 200082 tokens > 200000 maximum")
        if status := message.pop("fails", None):
            return self.refusal(status, "rate_limit_error" if status == 429 else "overloaded_error", "Overloaded")
        headers, breaks = {"request-id": f"req_{uuid4().hex}"}, message.pop("breaks", None)
        if not body.get("stream"):
            return web.json_response(message, headers=headers)
        events = list(events_of(message))
        events = events if breaks is None else [*events[:breaks], error("overloaded_error", "Overloaded")]
        return web.Response(body=b"".join(map(self.frame, events)), content_type=self.content_type, headers=headers)

    def _message(self, body):
        heard = self._heard(body)
        if (answer := answer_to(heard)).ending == "too_long":
            return None
        content = [{"type": "thinking", "thinking": answer.reasoning}] * bool(answer.reasoning)
        content += [{"type": "text", "text": answer.text}] * bool(answer.text)
        content += [
            {
                "type": "tool_use",
                "id": f"toolu_{uuid4().hex}",
                "name": name,
                "input": given,
                "caller": {"type": "direct"},
            }
            for name, given in answer.calls
        ]
        thought = stand_in.REASONING_TOKENS * heard.reasons
        usage = self.cache.usage(body) or {
            "input_tokens": stand_in.PROMPT_TOKENS - stand_in.CACHED_TOKENS,
            "cache_read_input_tokens": stand_in.CACHED_TOKENS,
            "cache_creation_input_tokens": 0,
        }
        usage |= {
            "output_tokens": stand_in.TEXT_TOKENS + thought,
            "output_tokens_details": {"thinking_tokens": thought},
        }
        message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": self.reported_model}
        message |= {"content": content, "stop_reason": _ENDINGS[answer.ending], "stop_sequence": None, "usage": usage}
        message |= next((each.pop(0) for words, each in self.scripts.items() if each and words in heard.question), {})
        return message | {"content": [self._signed(block, body) for block in message["content"]]}

    def _heard(self, body):
        asked = [block for turn in body["messages"] if turn["role"] == "user" for block in blocks_in(turn["content"])]
        results = [blocks_in(block.get("content", [])) for block in asked if block["type"] == "tool_result"]
        kinds = [block["type"] for block in (*asked, *(inner for result in results for inner in result))]
        thinking = body.get("thinking", {}).get("type", "adaptive" if self.is_recent else None)
        return Heard(
            question=next((block["text"] for block in reversed(asked) if block["type"] == "text"), ""),
            images=kinds.count("image"),
            files=kinds.count("document"),
            tools=[tool["name"] for tool in body.get("tools", ()) if "input_schema" in tool],
            results=["".join(block.get("text", "") for block in result) for result in results],
            wants_json="format" in body.get("output_config", {}),
            reasons=thinking in ("enabled", "adaptive"),
        )

    def _signed(self, block, body):
        """A recent model's signature also binds the thinking to the system prompt."""
        if block["type"] != "thinking":
            return block
        system = [each["text"] for each in blocks_in(body.get("system", [])) if "billing-header" not in each["text"]]
        signed = (block["thinking"], json.dumps(system) if self.is_recent else "")
        digests = (hmac.digest(self.provider.encode(), each.encode(), "sha256") for each in signed)
        return block | {"signature": ".".join(b64encode(digest).decode() for digest in digests)}

    def _check_signatures(self, body):
        drops = body.get("thinking", {}).get("block_binding") == {"prefix_mismatch_behavior": "drop_block"}
        for block in (block for turn in body["messages"] for block in blocks_in(turn["content"])):
            given, right = (each.get("signature", "").partition(".") for each in (block, self._signed(block, body)))
            require(given[0] == right[0], "Invalid `signature` in `thinking` block")
            require(drops or given == right, "The block is bound to a different conversation")


class RecentAnthropic(Anthropic):
    output_limit, is_recent = 128_000, True


class Bedrock(Anthropic):
    prefix, content_type = "", "application/vnd.amazon.eventstream"

    def routes(self):
        return [web.post("/model/{model}/{action}", self.answer)]

    def unwrapped(self, request, body):
        require(request.headers.get("authorization") == f"Bearer {KEY}", "Authorization header is missing")
        require(request.match_info["model"] == self.model, "The provided model identifier is invalid.")
        require(body.pop("anthropic_version", None) == "bedrock-2023-05-31", "anthropic_version: Field required")
        require(not {"model", "stream"} & body.keys(), "extraneous key is not permitted")
        betas = body.pop("anthropic_beta", [])
        return body | {"stream": request.match_info.get("action") == "invoke-with-response-stream"}, betas

    def frame(self, event):
        headers = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
        payload = {"bytes": b64encode(json.dumps(event).encode()).decode(), "p": "abcdefgh"}
        if event["type"] == "error":
            headers = {":exception-type": "throttlingException", ":message-type": "exception"}
            payload = {"message": event["error"]["message"]}
        head = b"".join(
            struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
            for name, value in headers.items()
        )
        prelude = struct.pack(">II", len(head) + len(data := json.dumps(payload).encode()) + 16, len(head))
        frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + data
        return frame + struct.pack(">I", zlib.crc32(frame))

    def refusal(self, status, type, message):
        message = "Input is too long for requested model." if "too long" in message else message
        return web.json_response({"message": message}, status=503 if status == 529 else status)


class Vertex(Anthropic):
    prefix = "/v1/projects/a-project/locations/global"

    def routes(self):
        models = f"{self.prefix}/publishers/anthropic/models"
        return [web.post(models + "/{call}", self.answer)]

    def unwrapped(self, request, body):
        require(request.headers.get("authorization") == f"Bearer {KEY}", "Request had invalid credentials.")
        require(body.pop("anthropic_version", None) == "vertex-2023-10-16", "anthropic_version: Field required")
        action = "streamRawPredict" if body.get("stream") else "rawPredict"
        is_found = request.match_info["call"] == f"{self.model}:{action}"
        require(is_found and "model" not in body, "Publisher model was not found.")
        return body, request.headers.get("anthropic-beta", "").split(",")
