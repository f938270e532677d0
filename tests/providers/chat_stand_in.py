"""A Chat Completions server that is as strict as a vendor's. Each vendor's rules are in chat_vendors.py."""

import json
import re
import uuid

from aiohttp import web

from tests.providers import stand_in
from tests.providers.stand_in import KEY, Heard, StandIn, answer_to

BREAK_OFF = "Break off in the middle."
ALWAYS = {"model", "messages", "stream", "tools", "tool_choice", "response_format", "temperature", "top_p", "stop"}


class Complaint(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Complaint(complaint)


def pieces(message):
    content = message.get("content") or ""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_in(message):
    return "".join(piece.get("text", "") for piece in pieces(message))


class ChatStandIn(StandIn):
    fields = frozenset({"max_tokens", "stream_options"})
    """Beside ALWAYS. None for a server that ignores what it does not know."""
    roles = frozenset({"system", "user", "assistant", "tool"})
    message_fields = frozenset()
    """Of an assistant's message, beside the usual ones."""
    piece_types = frozenset({"text", "image_url"})
    piece_fields = frozenset()
    efforts = ("low", "medium", "high")
    output_limit = 32_768
    reasoning_field = "reasoning_content"
    reads_files = reasons_unasked = False
    needs_properties = True
    refusal_reason, length_reason = "content_filter", "length"
    too_long = {"error": {"message": "This model's maximum context length is 8192 tokens."}}  # noqa: RUF012

    def routes(self):
        return [web.post(f"{self.prefix}/chat/completions", self.complete)]

    async def complete(self, request):
        self.requests.append(body := await request.json())
        try:
            self.check_access(request)
            self.check(body)
        except Complaint as complaint:
            self.complaints.append(str(complaint))
            return web.json_response({"error": {"message": str(complaint)}}, status=400)
        answer = answer_to(heard := self.heard(body))
        if answer.ending == "too_long":
            return web.json_response(self.too_long, status=400)
        head = {"id": "chatcmpl-1", "model": self.reported_model}
        headers = {"x-request-id": f"req_{uuid.uuid4().hex}"}
        if not body.get("stream"):
            choice = {"message": {"role": "assistant", "content": answer.text}, "finish_reason": self.reason(answer)}
            return web.json_response(head | {"choices": [choice], "usage": self.usage(answer)}, headers=headers)
        if begun := self.begun(request, body):
            answer.text = self.continued(answer.text, begun)
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in self.deltas(answer)]
        if heard.question == BREAK_OFF and not begun:
            chunks, end = chunks[:-1], ""
        else:
            chunks, end = chunks + self.last_chunks(body, answer), "data: [DONE]\n\n"
        frames = "".join(f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks)
        return web.Response(text=frames + end, content_type="text/event-stream", headers=headers)

    def check_access(self, request):
        require(request.headers.get("authorization") == f"Bearer {KEY}", "No key was given.")

    def check(self, body):
        for name in body if self.fields is not None else ():
            require(name in ALWAYS | self.fields, f"Unrecognized request argument supplied: {name}")
        effort = body.get("reasoning_effort")
        require(effort in (None, *self.efforts), f"Unsupported value: 'reasoning_effort' does not support '{effort}'.")
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or 0
        require(limit <= self.output_limit, f"max_tokens is too large: {limit}.")
        require("tools" in body or not {"tool_choice", "parallel_tool_calls"} & set(body), "There are no tools.")
        require(body.get("stream") or "stream_options" not in body, "stream_options needs a stream.")
        if self.fields is not None:
            self.check_messages(body["messages"])
        if self.fields is not None and self.needs_properties:
            schemas = (tool["function"].get("parameters", {"properties": {}}) for tool in body.get("tools", ()))
            require(all("properties" in schema for schema in schemas), "An object schema is missing properties.")

    def check_messages(self, messages):
        unanswered = []
        for message in messages:
            role = message["role"]
            require(role in self.roles, f"Unsupported value: 'role' does not support '{role}'.")
            own = {"assistant": {"tool_calls", *self.message_fields}, "tool": {"tool_call_id"}}.get(role, ())
            for name in message:
                require(name in {"role", "content", "name", *own}, f"The property '{name}' is unsupported.")
            for piece in pieces(message):
                require(piece["type"] in (self.piece_types if role == "user" else {"text"}), "No such piece here.")
                require(set(piece) <= {"type", piece["type"], *self.piece_fields}, "A piece has an unknown field.")
            if role == "tool":
                require(message["tool_call_id"] in unanswered, "A tool message must answer the call before it.")
                unanswered.remove(message["tool_call_id"])
            else:
                require(not unanswered, "Each call must be followed by its result.")
                unanswered = [call["id"] for call in message.get("tool_calls", ())]
                for call in message.get("tool_calls", ()):
                    self.check_call(call)
        require(not unanswered, "Each call must be followed by its result.")

    def check_call(self, call):
        require(set(call) == {"id", "type", "function"}, "A call has an unknown field.")

    def heard(self, body):
        messages = body["messages"]
        shown = [json.dumps(piece) for message in messages for piece in pieces(message) if piece["type"] != "text"]
        files = sum(bool(re.search(r"data:application/pdf;base64,\w", piece)) for piece in shown)
        return Heard(
            question=next(text_in(message) for message in reversed(messages) if message["role"] == "user"),
            images=len(shown) - files,
            files=files,
            tools=[tool["function"]["name"] for tool in body.get("tools", ())],
            results=[text_in(message) for message in messages if message["role"] == "tool"],
            wants_json="response_format" in body,
            reasons=self.reasons(body),
        )

    def reasons(self, body):
        return body["reasoning_effort"] != "none" if "reasoning_effort" in body else self.reasons_unasked

    def begun(self, request, body):
        """The text that it was asked to go on from."""
        return ""

    def continued(self, text, begun):
        return text.removeprefix(begun)

    def deltas(self, answer):
        yield {"role": "assistant", "content": ""}
        if answer.reasoning and self.shows_reasoning:
            yield from map(self.reasoning_delta, (answer.reasoning[:4], answer.reasoning[4:]))
        yield from ({"content": text} for text in (answer.text[:3], answer.text[3:8], answer.text[8:]) if text)
        for index, (name, arguments) in enumerate(answer.calls):
            yield from ({"tool_calls": [each]} for each in self.call_fragments(index, name, json.dumps(arguments)))

    def reasoning_delta(self, text):
        return {self.reasoning_field: text}

    def call_fragments(self, index, name, arguments):
        yield {"index": index, "id": f"call_{uuid.uuid4().hex}", "function": {"name": name, "arguments": ""}}
        yield from ({"index": index, "function": {"arguments": piece}} for piece in (arguments[:5], arguments[5:]))

    def reason(self, answer):
        return {"refusal": self.refusal_reason, "length": self.length_reason}.get(answer.ending, answer.ending)

    def ending(self, answer):
        return {"choices": [{"index": 0, "delta": {}, "finish_reason": self.reason(answer)}]}

    def last_chunks(self, body, answer):
        is_asked = body.get("stream_options", {}).get("include_usage")
        return [self.ending(answer), *([{"choices": [], "usage": self.usage(answer)}] if is_asked else [])]

    def usage(self, answer):
        reasoning = stand_in.REASONING_TOKENS if answer.reasoning else 0
        return {
            "prompt_tokens": stand_in.PROMPT_TOKENS,
            "completion_tokens": stand_in.TEXT_TOKENS + reasoning,
            "total_tokens": stand_in.PROMPT_TOKENS + stand_in.TEXT_TOKENS + reasoning,
            "prompt_tokens_details": {"cached_tokens": stand_in.CACHED_TOKENS},
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        }
