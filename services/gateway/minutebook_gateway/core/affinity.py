"""Which worker is likely to have a prompt's beginning in its cache."""

from collections.abc import Sequence

from cachetools import LRUCache

from minutebook_events.chat.state import Chat
from minutebook_events.outcome import Claim
from minutebook_events.parts import Part, ToolCall, text_of


class Affinity:
    def __init__(self) -> None:
        self._by_answer: LRUCache[int, str] = LRUCache(16_384)

    def remember(self, owner: str, parts: Sequence[Part], claims: Sequence[Claim]) -> None:
        """A stateless client sends our answer back with its next turn, and that is all there is to know it by."""
        if claims:
            self._by_answer[_key(owner, parts)] = claims[-1].worker

    def preferred(self, chat: Chat, reply_id: str) -> str | None:
        message = chat.messages[reply_id]
        while message.parent_id:
            message = chat.messages[message.parent_id]
            if message.reply:
                outcome = message.reply.outcome
                return outcome.claims[-1].worker if outcome and outcome.claims else None
            if message.role == "assistant":
                return self._by_answer.get(_key(chat.owner, message.parts))
        return None


def _key(owner: str, parts: Sequence[Part]) -> int:
    return hash((owner, text_of(parts).strip(), *(part.id for part in parts if isinstance(part, ToolCall))))
