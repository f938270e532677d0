"""Encodes a reply as a chat completion, whole or in chunks."""

from collections.abc import Iterable, Iterator

from minutebook_events.base import JsonObject
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.opaque import Opaque
from minutebook_events.outcome import TokenLogprob
from minutebook_events.parts import Citation, OpaqueBlock, ToolCall, reasoning_of, text_of
from minutebook_events.progress import OpaqueBlockAdded, ReasoningDelta, TextDelta, ToolCallDelta
from minutebook_gateway.core.outputs import ReplyOutput
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.protocols.openai.chat_request import ChatRequest
from minutebook_gateway.protocols.openai.encoder import ChoicesEncoder, finish_reason


class ChatEncoder(ChoicesEncoder):
    id_prefix, whole_object, chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def __init__(self, request: ChatRequest, turn: Turn) -> None:
        super().__init__(request, turn)
        self._begun: set[int] = set()
        self._shows_reasoning = request.shows_reasoning

    def _whole_choice(self, ended: CompletionEnded) -> JsonObject:
        parts = ended.parts
        message: JsonObject = {"role": "assistant", "content": text_of(parts)}
        if self._shows_reasoning and (reasoning := reasoning_of(parts)):
            message["reasoning_content"] = reasoning
        if calls := [_call(part) for part in parts if isinstance(part, ToolCall)]:
            message["tool_calls"] = calls
        if ended.reason == "refusal":
            message["refusal"] = message["content"]
        if self._shows_reasoning:
            message |= _own_fields(each for part in parts if isinstance(part, OpaqueBlock) for each in part.opaque)
        return {
            "message": message | _annotations(ended),
            "logprobs": _logprobs(list(ended.logprobs)),
            "finish_reason": finish_reason(ended),
        }

    def _chunk_choices(self, index: int, output: ReplyOutput) -> Iterator[JsonObject]:
        if index not in self._begun:
            self._begun.add(index)
            yield {"delta": {"role": "assistant", "content": ""}}
        is_shown = self._shows_reasoning or not isinstance(output, ReasoningDelta | OpaqueBlockAdded)
        if is_shown and (delta := _delta(output)) is not None:
            ending = {"finish_reason": finish_reason(output)} if isinstance(output, CompletionEnded) else {}
            yield {"delta": delta, "logprobs": _logprobs(self._unsent_logprobs(index)), **ending}


def _delta(output: ReplyOutput) -> JsonObject | None:
    match output:
        case TextDelta(text="") | ReasoningDelta(text=""):  # It only carries another API's opaque data.
            return None
        case TextDelta():
            return {"content": output.text}
        case ReasoningDelta():
            return {"reasoning_content": output.text}
        case ToolCallDelta(id=None):
            more = {"index": output.index, "function": {"arguments": output.arguments}}
            return {"tool_calls": [more | _own_fields(output.opaque)]}
        case ToolCallDelta():
            return {"tool_calls": [{"index": output.index} | _call(output)]}
        case OpaqueBlockAdded():
            return _own_fields(output.opaque) or None
        case CompletionEnded():
            return _annotations(output)
    return None


def _call(call: ToolCall | ToolCallDelta) -> JsonObject:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function} | _own_fields(call.opaque)


def _own_fields(opaque: Iterable[Opaque]) -> JsonObject:
    """What a Chat Completions provider attached, for the client to send back."""
    return {name: value for each in opaque if each.api == "chat" for name, value in each.fields.items()}


def _annotations(ended: CompletionEnded) -> JsonObject:
    """A tool cites its sources for the answer as a whole, and a model for a span of it."""
    length = len(text_of(ended.parts))
    sources = (part for part in ended.parts if isinstance(part, Citation) and part.url)
    titles = {(each.url, each.start or 0, length if each.end is None else each.end): each.title for each in sources}
    cited = [
        {"type": "url_citation", "url_citation": {"url": url, "title": title, "start_index": start, "end_index": end}}
        for (url, start, end), title in titles.items()
    ]
    return {"annotations": cited} if cited else {}


def _logprobs(tokens: list[TokenLogprob]) -> JsonObject | None:
    return {"content": tokens, "refusal": None} if tokens else None
