"""Turns the inputs of an embeddings or rerank call into a chat's messages, and back."""

from collections.abc import Sequence
from typing import NamedTuple

from minutebook_events.chat.commands import MessageDraft
from minutebook_events.chat.state import Message
from minutebook_events.parts import Text, text_of


class EncodingInputs(NamedTuple):
    texts: Sequence[str]
    query: str | None = None

    @classmethod
    def of_token_ids(cls, inputs: Sequence[Sequence[int]]) -> "EncodingInputs":
        return cls([" ".join(map(str, ids)) for ids in inputs])

    @classmethod
    def of_messages(cls, messages: Sequence[Message]) -> "EncodingInputs":
        texts = [part.text for part in messages[-1].parts if isinstance(part, Text)]
        return cls(texts, text_of(messages[-2].parts) if len(messages) > 1 else None)

    def drafts(self) -> list[MessageDraft]:
        messages = [self.texts] if self.query is None else [[self.query], self.texts]
        return [MessageDraft("user", tuple(Text(text=text) for text in texts)) for texts in messages]


def token_ids_in(text: str) -> list[int]:
    return list(map(int, text.split()))
