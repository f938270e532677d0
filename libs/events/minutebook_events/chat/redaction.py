"""A chat's events as its owner may read them. The record itself keeps everything."""

from typing import Any, TypeVar

from minutebook_events.base import Value
from minutebook_events.chat.events import CompletionEnded, CompletionRequested
from minutebook_events.chat.state import Chat
from minutebook_events.chat.step_events import InputRequested, ReplyRetracted, ToolCallEnded
from minutebook_events.options import Options

_V = TypeVar("_V", bound=Value)


class Redaction:
    """Leaves out what a retracted reply showed, a guardrail's reason, and what tools and checks asked of a model."""

    def __init__(self, retracted: set[str]) -> None:
        self.retracted = retracted

    @classmethod
    def for_chat(cls, chat: Chat) -> "Redaction":
        standing = (each.id for each in chat.messages.values() if each.reply and each.reply.retraction)
        return cls({*standing, *chat.deleted_retractions})

    def of(self, event: _V) -> _V:
        blanks = self._blanks(event)
        return event.model_copy(update=blanks) if blanks else event

    def _blanks(self, event: Value) -> dict[str, Any]:
        match event:
            case ReplyRetracted():
                return {"reason": ""}
            case CompletionRequested(purpose="aside"):
                return {"question": None, "options": Options()}
            case CompletionEnded() if event.purpose == "aside" or event.reply_id in self.retracted:
                return {"parts": (), "logprobs": ()}
            case ToolCallEnded() if event.reply_id in self.retracted:
                return {"parts": (), "details": {}}
            case InputRequested() if event.reply_id in self.retracted:
                return {"questions": ()}
        return {}
