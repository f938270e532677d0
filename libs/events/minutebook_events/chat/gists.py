"""Compares turns. Clients do not resend one to the letter: they drop its reasoning, trim it, split it, or mark it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from hashlib import sha256
from typing import TypeAlias, TypeVar

from pydantic_core import to_json

from minutebook_events.chat.commands import MessageDraft
from minutebook_events.chat.state import Message
from minutebook_events.json_patch import texts_in
from minutebook_events.json_text import json_object_in
from minutebook_events.parts import Part, ToolCall, ToolResult, text_of, without_opaque

Turn: TypeAlias = Sequence[MessageDraft] | Sequence[Message]

_Said = TypeVar("_Said", MessageDraft, Message)
_Form = TypeVar("_Form", bytes, str)
_UNMISTAKABLE = 12  # Characters. Shorter words may be in any text by chance.


def turns_of(messages: Iterable[_Said]) -> list[list[_Said]]:
    """An assistant's messages in a row are one turn, with its server's results. Any other is a turn by itself."""
    turns, is_in_an_answer = list[list[_Said]](), False
    for message in messages:
        was_in_an_answer, is_in_an_answer = is_in_an_answer, _is_part_of_an_answer(message)
        if was_in_an_answer and is_in_an_answer:
            turns[-1].append(message)
        else:
            turns.append([message])
    return turns


def _is_part_of_an_answer(message: MessageDraft | Message) -> bool:
    """Responses resends a server's call and its result as one item, so the result has no item of its own."""
    return message.role == "assistant" or (message.role == "tool" and message.extras.get("item", "") is None)


def instructs(turn: Turn) -> bool:
    return turn[0].role in ("system", "developer")


def _once_for_a_draft(form_of: Callable[[Turn], _Form]) -> Callable[[Turn], _Form]:
    name = form_of.__name__

    @wraps(form_of)
    def remembered(turn: Turn) -> _Form:
        if len(turn) > 1 or not isinstance(draft := turn[0], MessageDraft):
            return form_of(turn)
        form: _Form = draft.worked_out.get(name) or draft.worked_out.setdefault(name, form_of(turn))
        return form

    return remembered


@_once_for_a_draft
def exact_form(turn: Turn) -> bytes:
    return to_json([(message.role, message.parts, message.name) for message in turn])


@_once_for_a_draft
def gist_of(turn: Turn) -> bytes:
    if turn[0].role != "assistant":
        return to_json((turn[0].role, list(map(without_opaque, turn[0].parts)), turn[0].name))
    parts = list(_clients_parts(turn))
    calls = [(part.name, json_object_in(part.arguments) or {}) for part in parts if isinstance(part, ToolCall)]
    return json.dumps(["".join(text_of(parts).split()), calls], sort_keys=True).encode()


@_once_for_a_draft
def gist_digest(turn: Turn) -> str:
    return sha256(gist_of(turn)).hexdigest()


def exact_forms_beside(
    resent: Sequence[Sequence[MessageDraft]], forms: Sequence[bytes], held: Sequence[Sequence[Message]]
) -> list[bytes]:
    """The forms of the held turns. A draft remembers the message that had its form, which is not written out again."""
    drafts = {form: turn[0] for turn, form in zip(resent, forms, strict=True) if len(turn) == 1}
    twins = {id(twin): (twin, form) for form, draft in drafts.items() if (twin := draft.worked_out.get("twin"))}

    def form_of(turn: Sequence[Message]) -> bytes:
        if len(turn) == 1 and (known := twins.get(id(turn[0]))):
            return known[1]
        if (draft := drafts.get(form := exact_form(turn))) is not None:
            draft.worked_out["twin"] = turn[0]
        return form

    return list(map(form_of, held))


def are_same_calls(one: Turn, other: Turn) -> bool:
    """Whether two answers differ at most in their calls' arguments, whose defaults Claude Code fills in."""
    text, calls = _text_and_calls(one)
    return bool(calls) and (text, calls) == _text_and_calls(other)


def are_versions(one: Turn, other: Turn) -> bool:
    """Whether a resent turn is a held one with another gist, as when retrieved text or a result comes or goes."""
    first, second = one[0], other[0]
    if (first.role, first.name) != (second.role, second.name):
        return False
    if first.role == "assistant":
        # Searches and transcripts do not read a recipe's arguments, so a call with new words is a new message.
        return are_same_calls(one, other) and _words_of_calls(one) <= _words_of_calls(other)
    if instructs(one) or _calls_answered(first.parts) & _calls_answered(second.parts):
        return True
    short, long = sorted((text_of(first.parts).strip(), text_of(second.parts).strip()), key=len)
    if not short or short not in long:
        return False
    return len(short) >= _UNMISTAKABLE or bool(re.search(rf"(?m)(^|: |>){re.escape(short)}($|<)", long))


def _text_and_calls(turn: Turn) -> tuple[str, list[tuple[str, str]]]:
    parts = list(_clients_parts(turn))
    return "".join(text_of(parts).split()), [(part.id, part.name) for part in parts if isinstance(part, ToolCall)]


def _words_of_calls(turn: Turn) -> set[str]:
    calls = (part for part in _clients_parts(turn) if isinstance(part, ToolCall))
    texts = (text for call in calls for text in texts_in(json_object_in(call.arguments) or call.arguments))
    return {word for text in texts for word in text.split()}


def _calls_answered(parts: Iterable[Part]) -> set[str]:
    return {part.call_id for part in parts if isinstance(part, ToolResult)}


def _clients_parts(turn: Turn) -> Iterator[Part]:
    """Without the calls that a server ran, which some doors show and others do not."""
    answered = _calls_answered(part for message in turn for part in message.parts)
    for message in turn:
        if isinstance(message, Message) and message.reply:
            ours = {call.part_index for call in message.reply.calls}
            yield from (part for index, part in enumerate(message.parts) if index not in ours)
        else:
            yield from (part for part in message.parts if not (isinstance(part, ToolCall) and part.id in answered))
