"""What Chat Completions and Completions requests have in common."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from minutebook_events.chat.commands import CreateChat, MessageDraft
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_gateway.web.fields import LenientModel, SamplingRequest

_RECORDED = ("user", "safety_identifier", "metadata", "store")


class StreamOptions(LenientModel):
    include_usage: bool = False


class GenerationRequest(SamplingRequest):
    model: str | None = None
    stream: bool = False
    stream_options: StreamOptions = Field(default_factory=StreamOptions)
    n: int = Field(1, ge=1, le=128)
    max_completion_tokens: int | None = Field(None, ge=1, lt=2**31)

    def turn_request(self, ids: RequestIds, drafts: Sequence[MessageDraft], **options: Any) -> TurnRequest:
        chat = CreateChat(ids.make("chat"), door="openai", extras=self.extras(*_RECORDED))
        return TurnRequest(
            chat,
            drafts,
            self.model,
            self.to_options(max_tokens=self.max_completion_tokens, **options),
            self.n,
            person=self.person,
        )
