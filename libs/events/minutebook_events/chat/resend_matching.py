"""Threads stateless calls: a request that resends a path ending in one of our replies is that chat's next turn.

Clients do not resend a reply to the letter: they drop its reasoning, trim it, split it, or write its arguments anew.
So turns are matched by their gist, and the new reply records each wording that differs from the one before.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import groupby
from typing import NamedTuple, TypeVar

from pydantic_core import to_json

from minutebook_events.chat.commands import MessageDraft
from minutebook_events.chat.events import Thread, Wording
from minutebook_events.chat.provider_data import with_provider_data
from minutebook_events.chat.state import Chat, Message
from minutebook_events.json_text import json_object_in
from minutebook_events.parts import Part, ToolCall, text_of, without_opaque

_Said = TypeVar("_Said", MessageDraft, Message)


class AssistantTurn(NamedTuple):
    """An assistant's turn in a request: the marks before and after it, and how many messages go up to its end."""

    asked: str
    mark: str
    through: int


class ResentHistory:
    """A request's messages. A mark is a digest of the gist of every turn so far, within a scope such as the owner."""

    def __init__(self, drafts: Sequence[MessageDraft], *scope: str | None) -> None:
        self.drafts, self.answers = drafts, list[AssistantTurn]()
        self.mark, count = _next_mark("", to_json(scope)), 0
        for turn in _turns(drafts):
            asked, count = self.mark, count + len(turn)
            self.mark = _next_mark(asked, _normalised_turn(turn))
            if turn[0].role == "assistant" and count < len(drafts):
                self.answers.append(AssistantTurn(asked, self.mark, count))

    def continuing_from(self, chat: Chat, reply_id: str, count: int) -> Thread | None:
        """Returns the thread that continues a reply, or None unless the first `count` messages are the path to it."""
        path = chat.path(reply_id) if reply_id in chat.messages else []
        replies = (message.reply for message in path if message.reply)
        if chat.hidden or any(reply.hidden or reply.status == "active" for reply in replies):
            return None
        stored, sent = list(_turns(path)), list(_turns(self.drafts[:count]))
        if len(stored) != len(sent):
            return None
        earlier, reworded = _rewordings(path), dict[str, tuple[Wording, ...]]()
        for ours, theirs in zip(stored, sent, strict=True):
            if list(map(_exact_form, earlier.get(ours[0].id, ours))) != list(map(_exact_form, theirs)):
                if _normalised_turn(ours) != _normalised_turn(theirs):
                    return None
                reworded[ours[0].id] = tuple(Wording(**vars(draft)) for draft in theirs)
        return Thread(mark=self.mark, reworded=reworded)


def thread_mark_of(message: Message) -> str | None:
    """Returns the mark by which the path to an ended reply is recognised, if a client resends it."""
    reply = message.reply
    return (
        _next_mark(reply.thread.mark, _normalised_turn([message]))
        if reply and reply.thread and reply.ended_in
        else None
    )


def as_sent(chat: Chat, reply_id: str) -> list[Message]:
    """The messages of a threaded reply's request exactly as sent, plus the data that providers need back."""
    path = chat.path(reply_id)
    reworded = _rewordings(path)
    return [message for turn in _turns(path[:-1]) for message in _with_wordings(turn, reworded.get(turn[0].id))]


def _with_wordings(turn: list[Message], wordings: Sequence[Wording] | None) -> list[Message]:
    if wordings is None:
        return turn
    first = turn[0]
    sent = [Message(id=f"{first.id}_{n}", created_at=first.created_at, **dict(each)) for n, each in enumerate(wordings)]
    return with_provider_data(turn, sent) if first.role == "assistant" else sent


def _rewordings(path: Sequence[Message]) -> dict[str, tuple[Wording, ...]]:
    threads = (message.reply.thread for message in path if message.reply and message.reply.thread)
    return {id: wordings for thread in threads for id, wordings in thread.reworded.items()}


def _turns(messages: Iterable[_Said]) -> Iterator[list[_Said]]:
    """An assistant's messages in a row are one turn."""
    for is_assistant, group in groupby(messages, lambda message: message.role == "assistant"):
        run = list(group)
        yield from [run] if is_assistant else ([message] for message in run)


def _exact_form(message: MessageDraft | Message | Wording) -> tuple[str, tuple[Part, ...], str | None]:
    return message.role, message.parts, message.name


def _normalised_turn(turn: Sequence[MessageDraft | Message]) -> bytes:
    if turn[0].role != "assistant":
        # A client moves its marks for the cache from one request to the next.
        return to_json((turn[0].role, list(map(without_opaque, turn[0].parts)), turn[0].name))
    parts = [part for message in turn for part in _seen_by_the_client(message)]
    calls = [(part.name, json_object_in(part.arguments) or {}) for part in parts if isinstance(part, ToolCall)]
    return json.dumps(["".join(text_of(parts).split()), calls], sort_keys=True).encode()


def _seen_by_the_client(message: MessageDraft | Message) -> Iterator[Part]:
    calls = message.reply.calls if isinstance(message, Message) and message.reply else ()
    ours = {call.part_index for call in calls}
    return (part for index, part in enumerate(message.parts) if index not in ours)


def _next_mark(mark: str, gist: bytes) -> str:
    return sha256(mark.encode() + gist).hexdigest()[:32]
