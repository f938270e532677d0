"""`POST /v1/completions`: the prompt goes to the model untouched, and its output comes back unparsed."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any

from litestar import post
from litestar.types import ASGIApp
from pydantic import field_validator

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import MessageDraft
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.outcome import TokenLogprob
from minutebook_events.parts import Text, text_of
from minutebook_events.progress import TextDelta
from minutebook_gateway.core.outputs import ReplyOutput
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.protocols.openai.chat_request import ResponseFormat
from minutebook_gateway.protocols.openai.encoder import ChoicesEncoder, finish_reason
from minutebook_gateway.protocols.openai.request import GenerationRequest
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.turn_response import respond_to_turn


class CompletionRequest(GenerationRequest):
    prompt: str
    logprobs: int | None = None
    response_format: ResponseFormat = ResponseFormat()

    @field_validator("prompt", mode="before")
    @classmethod
    def _one_text(cls, prompt: Any) -> Any:
        if not isinstance(prompt, list):
            return prompt
        if any(isinstance(item, int | list) for item in prompt):
            raise ValueError("a token-id prompt is not supported; send text")
        if len(prompt) != 1:
            raise ValueError("send one prompt in each request")
        return prompt[0]


@post("/completions")
async def create_completion(request: GatewayRequest) -> ASGIApp:
    body, ids = await request.parsed(CompletionRequest), await request.ids()
    prompt = MessageDraft("user", (Text(text=body.prompt),))
    turn_request = body.turn_request(
        ids, [prompt], raw=True, logprobs=body.logprobs, output_format=body.response_format.to_output_format()
    )
    return await respond_to_turn(request, turn_request, ids, partial(TextEncoder, body), stream=body.stream)


class TextEncoder(ChoicesEncoder):
    id_prefix, whole_object, chunk_object = "cmpl-", "text_completion", "text_completion"

    def __init__(self, request: CompletionRequest, turn: Turn) -> None:
        super().__init__(request, turn)
        self._offsets = [0] * request.n

    def _whole_choice(self, ended: CompletionEnded) -> JsonObject:
        logprobs = _logprobs(list(ended.logprobs), 0)
        return {"text": text_of(ended.parts), "logprobs": logprobs, "finish_reason": finish_reason(ended)}

    def _chunk_choices(self, index: int, output: ReplyOutput) -> Iterator[JsonObject]:
        if isinstance(output, TextDelta | CompletionEnded):
            tokens = self._unsent_logprobs(index)
            fields = (
                {"text": output.text} if isinstance(output, TextDelta) else {"finish_reason": finish_reason(output)}
            )
            yield {"text": "", "logprobs": _logprobs(tokens, self._offsets[index]), **fields}
            self._offsets[index] += sum(len(token.token) for token in tokens)


def _logprobs(tokens: list[TokenLogprob], offset: int) -> JsonObject | None:
    if not tokens:
        return None
    return {
        "tokens": [token.token for token in tokens],
        "token_logprobs": [token.logprob for token in tokens],
        "top_logprobs": [{rival.token: rival.logprob for rival in token.top_logprobs} for token in tokens],
        "text_offset": list(accumulate((len(token.token) for token in tokens[:-1]), initial=offset)),
    }
