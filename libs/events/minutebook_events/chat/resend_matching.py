"""Finds where a stateless request joins a chat: at the last of our answers that it resends.

A reply's `Thread.mark` has three digests: of the scope, of the request's last turn, and of all of its turns. They leave
instructions out, and take turns by their gist.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from hashlib import sha256
from itertools import accumulate
from typing import NamedTuple

from pydantic_core import to_json

from minutebook_events.chat.commands import MessageDraft
from minutebook_events.chat.gists import (
    Turn,
    are_same_calls,
    are_versions,
    exact_form,
    exact_forms_beside,
    gist_digest,
    gist_of,
    instructs,
    turns_of,
)
from minutebook_events.chat.sent_messages import HeldTurn, is_as_requested, path_as_turns, source_of
from minutebook_events.chat.state import Chat, Message
from minutebook_events.erasing.fingerprints import Fingerprint
from minutebook_events.erasing.resends import scrubbed_draft

_ANSWERS_TRIED = 16
_REPLIES_COMPARED = 64
_SCOPE, _QUESTION, _HISTORY = slice(0, 8), slice(8, 16), slice(16, 28)
_ANSWER_DIGITS = 12
_DISTINCTIVE = 200  # Bytes of gists. Strangers' conversations agree by chance in less.
_RETRIEVED = 40  # Bytes. A turn that lacks less may well be another question.


class Joint(NamedTuple):
    """The request's first `through` turns are what this reply was asked, and then its answer if it `has_answer`."""

    reply_id: str
    through: int
    has_answer: bool = True


class Lookup(NamedTuple):
    """The beginnings of marks that replies with one answer may have, from the whole mark to the vaguest."""

    at: int
    exact: str
    same_question: str
    same_answer: str
    chained: str


class ResentHistory:
    """A request's messages, within a scope: its owner, its person and its door."""

    def __init__(self, drafts: Sequence[MessageDraft], *scope: str | None) -> None:
        self.turns = turns_of(drafts)
        self.gists, self._scope = list(map(gist_of, self.turns)), scope
        first = _digest(to_json(scope))[_SCOPE].ljust(_HISTORY.stop, "0")
        self.marks = list(accumulate(self.turns, _mark_after, initial=first))
        answers = [at for at, turn in enumerate(self.turns[:-1]) if turn[0].role == "assistant"]
        self.answers = answers[: -_ANSWERS_TRIED - 1 : -1]
        """The places of the last answers, newest first."""
        self._without: tuple[Fingerprint, ...] = ()
        self._kept: dict[tuple[Fingerprint, ...], ResentHistory] = {}

    def as_kept_by(self, chat: Chat) -> "ResentHistory":
        """The history without what was erased from the chat. Its marks stay those of what the client holds."""
        if chat.fingerprints == self._without:
            return self
        if (kept := self._kept.get(chat.fingerprints)) is None:
            kept = self._kept[chat.fingerprints] = copy(self)
            kept._without, kept._kept = chat.fingerprints, {}
            kept.turns = [[scrubbed_draft(draft, chat) for draft in turn] for turn in self.turns]
            kept.gists = list(map(gist_of, kept.turns))
        return kept

    def lookups(self, former_person: str | None) -> list[Lookup]:
        """`former_person` is the person of a chained mark, when every `metadata.user_id` counted as one."""
        owner, _, door = self._scope
        chained = list(accumulate(self.gists, _chained, initial=_chained("", to_json((owner, former_person, door)))))
        marks = ((at, _answer_mark(self.marks[at], self.gists[at])) for at in self.answers)
        return [Lookup(at, mark, mark[:-12], mark[:_ANSWER_DIGITS], chained[at + 1]) for at, mark in marks]

    def joint_in(self, chat: Chat, agent_id: str | None = None) -> Joint | None:
        """The reply that gave the last of our answers in this history. The chat is known to be the right one."""
        if (kept := self.as_kept_by(chat)) is not self:
            return kept.joint_in(chat, agent_id)
        if not self.answers:
            return None
        last = self.answers[0]
        replies = [each for each in reversed(chat.messages.values()) if each.reply and each.reply.ended_in]
        newest = next((each for each in replies if _agent_of(each) == agent_id), None)
        is_unmistakable = newest and (mark_of(newest) == self.marks[last] or len(self.gists[last]) >= _DISTINCTIVE)
        if newest and is_unmistakable and self._is_answer_of(newest, last):
            return Joint(newest.id, last + 1)
        replies.sort(key=lambda each: _agent_of(each) != agent_id)
        by_mark: dict[str, list[Message]] = defaultdict(list)
        for each in replies:
            by_mark[mark := mark_of(each)].append(each)
            by_mark[question_in(mark)].append(each)
        for at in self.answers:
            alike = by_mark[self.marks[at]] + by_mark[question_in(self.marks[at])][:_REPLIES_COMPARED]
            for each in alike + replies[: _REPLIES_COMPARED if at == last else 0]:
                if self._is_answer_of(each, at):
                    return Joint(each.id, at + 1)
        return None

    def _is_answer_of(self, reply: Message, at: int) -> bool:
        if gist_of([reply]) == self.gists[at]:
            return True
        return mark_of(reply) == self.marks[at] and are_same_calls(self.turns[at], [reply])

    def fit(self, chat: Chat, reply_id: str, lookup: Lookup) -> int:
        """How well the turns up to an answer fit this reply, in a chat that may be someone else's.

        2: all were in its conversation, perhaps with retrieved text. 1: much of them was. 0: it is another.
        """
        if (kept := self.as_kept_by(chat)) is not self:
            return kept.fit(chat, reply_id, lookup)
        reply, at = chat.messages.get(reply_id), lookup.at
        if not (reply and reply.reply and reply.reply.ended_in) or gist_of([reply]) != self.gists[at]:
            return 0
        if thread_mark_of(reply) == lookup.chained:
            return 2
        if (reply.reply.person, chat.door) != self._scope[1:] or self._shares_only_an_opening(chat, at):
            return 0
        if mark_of(reply) == self.marks[at]:
            return 2
        source = source_of(chat, reply_id) if is_as_requested(chat, reply_id) else path_as_turns(chat, reply_id)
        alignment = Alignment(self, source)
        pairs = alignment.backwards(at + 1, len(source))
        said = [index for index in range(at) if not instructs(self.turns[index])]
        if not said:  # An application may open every conversation with words that a model once wrote.
            return 2 if len(self.gists[at]) >= _DISTINCTIVE and chat.head == reply_id else 0
        if said[-1] not in pairs or any(turn[0].role == "assistant" for turn in alignment.held[pairs[said[-1]] : -1]):
            return 0  # The reply answered something else.
        if all(index in pairs for index in said):
            compared = ((self.gists[index], alignment.gists[pairs[index]]) for index in said)
            return 1 + all(sent == held or len(held) - len(sent) >= _RETRIEVED for sent, held in compared)
        return int(sum(len(self.gists[index]) for index in (*said, at) if index in pairs) >= _DISTINCTIVE)

    def _shares_only_an_opening(self, chat: Chat, at: int) -> bool:
        """Whether the history went on elsewhere after its first answer, as a stranger's does whose chat is erased."""
        if not 1 < len(self.answers) < _ANSWERS_TRIED or at != self.answers[-1]:
            return False
        return self.marks[self.answers[-2]] not in map(mark_of, chat.messages.values())


class Alignment:
    """Pairs the turns of a request with those of an earlier one."""

    def __init__(self, resent: ResentHistory, source: Sequence[HeldTurn]) -> None:
        self._resent, self.forms = resent, list(map(exact_form, resent.turns))
        self.held = [turn.messages() for turn in source]
        self.held_forms = exact_forms_beside(resent.turns, self.forms, self.held)
        known = dict(zip(self.forms, resent.gists, strict=True))
        self.gists = [known.get(form) or gist_of(turn) for form, turn in zip(self.held_forms, self.held, strict=True)]
        self.places: dict[bytes, list[int]] = defaultdict(list)
        for at, gist in enumerate(self.gists):
            self.places[gist].append(at)

    def backwards(self, end: int, source_end: int) -> dict[int, int]:
        """For each turn before `end` that has one, the place of its match before `source_end`."""
        pairs: dict[int, int] = {}
        for index in reversed(range(end)):
            if (at := self._match(index, source_end)) is not None:
                pairs[index], source_end = at, at if not instructs(self._resent.turns[index]) else source_end
        return pairs

    def opening(self) -> dict[int, int]:
        """Pairs the instructions that the two begin with, however they differ."""
        theirs, ours = list(_opening(self._resent.turns)), list(_opening(self.held))
        pairs = {index: places[0] for index in theirs if (places := self.places.get(self._resent.gists[index]))}
        left = sorted(set(ours) - set(pairs.values()))
        return pairs | dict(zip((index for index in theirs if index not in pairs), left, strict=False))

    def _match(self, index: int, before: int) -> int | None:
        turn, gist = self._resent.turns[index], self._resent.gists[index]
        if before and self.gists[before - 1] == gist:  # As for nearly every turn.
            return before - 1
        near = range(before - 1, max(before - 9, -1), -1)
        last = next((at for at in near if instructs(self.held[at]) == instructs(turn)), None)
        if last is not None and self.gists[last] == gist:
            return last
        if last is not None and not instructs(turn) and are_versions(turn, self.held[last]):
            return last
        places = self.places.get(gist, [])
        return places[count - 1] if (count := bisect_right(places, before - 1)) else None


def mark_of(message: Message) -> str:
    return message.reply.thread.mark if message.reply and message.reply.thread else ""


def question_in(mark: str) -> str:
    """What the marks of all requests that end in the same turn begin with."""
    return mark[: _QUESTION.stop]


def thread_mark_of(message: Message) -> str | None:
    """Returns the mark by which an ended reply is looked up, if a client resends its answer."""
    if not (message.reply and message.reply.ended_in and (mark := mark_of(message))):
        return None
    if message.reply.thread and message.reply.thread.former_mark:
        return message.reply.thread.former_mark
    # Version 1 of ReplyStarted has a longer mark, which is a chain of digests over every turn.
    return (_answer_mark if len(mark) == _HISTORY.stop else _chained)(mark, gist_of([message]))


def _mark_after(last: str, turn: list[MessageDraft]) -> str:
    """A draft remembers the last mark that it led to, since it is nearly always resent after the same turns."""
    memo = turn[0].worked_out if len(turn) == 1 else {}
    known: tuple[str, str] | None = memo.get("marks")
    if known and known[0] == last:
        return known[1]
    question = gist_digest(turn)
    history = _digest((last[_HISTORY] + question).encode())
    mark = last if instructs(turn) else last[_SCOPE] + question[_QUESTION] + history[_HISTORY]
    memo["marks"] = last, mark
    return mark


def _opening(turns: Sequence[Turn]) -> Iterator[int]:
    for at, turn in enumerate(turns):
        if not instructs(turn):
            return
        yield at


def _agent_of(message: Message) -> str | None:
    return message.reply.source.agent_id if message.reply and message.reply.source else None


def _answer_mark(asked: str, gist: bytes) -> str:
    return _digest(asked[_SCOPE].encode() + gist)[:_ANSWER_DIGITS] + asked[_SCOPE.stop :]


def _chained(mark: str, gist: bytes) -> str:
    return _digest(mark.encode() + gist)[:32]


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()
