"""What Chat Completions and Completions requests have in common."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from minutebook_events.chat.commands import CreateChat, Draft
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.web.fields import Lenient, Tunable

_RECORDED = ("user", "safety_identifier", "metadata", "store")


class StreamOptions(Lenient):
    include_usage: bool = False


class GenerationRequest(Tunable):
    model: str | None = None
    stream: bool = False
    stream_options: StreamOptions = Field(default_factory=StreamOptions)
    n: int = Field(1, ge=1, le=128)
    max_completion_tokens: int | None = Field(None, ge=1, lt=2**31)

    def ask(self, ids: Ids, drafts: Sequence[Draft], **options: Any) -> Ask:
        chat = CreateChat(ids.make("chat"), door="openai", extras=self.extras(*_RECORDED))
        return Ask(
            chat,
            drafts,
            self.model,
            self.tuned(max_tokens=self.max_completion_tokens, **options),
            self.n,
            person=self.person,
        )
