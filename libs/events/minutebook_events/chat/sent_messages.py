"""Follows a reply's recipe back to the messages that its request sent.

A recipe refers to the chat as it stood at the request. If the chat was edited since, load it as of that revision.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from minutebook_events.chat.gists import Turn, turns_of
from minutebook_events.chat.provider_data import with_provider_data
from minutebook_events.chat.recipe import Recipe, Reworded
from minutebook_events.chat.state import Chat, Message
from minutebook_events.json_patch import Patch, patched

_MEMO_TURNS_PER_STEP = 8


class HeldTurn(NamedTuple):
    """Messages of the chat, and the patches that give a client's wording of them."""

    stored: list[Message]
    patches: tuple[Patch, ...] = ()

    def as_json(self) -> Any:
        return reduce(patched, self.patches, wording_of(self.stored))

    def messages(self) -> list[Message]:
        return _reworded(self.stored[0], self.as_json()) if self.patches else self.stored


def wording_of(turn: Turn) -> Any:
    """The JSON that patches apply to. A reply's extras describe its request, so they are no part of it."""
    wordings = (
        {"role": each.role, "parts": each.parts, "name": each.name}
        | {"extras": None if isinstance(each, Message) and each.reply else each.extras}
        for each in turn
    )
    return from_json(
        to_json([{k: v for k, v in each.items() if v or k == "parts"} for each in wordings], exclude_none=True)
    )


def as_sent(chat: Chat, reply_id: str) -> list[Message]:
    """The messages of a stateless request exactly as sent, plus the data that providers need back."""
    if chat.reply(reply_id).recipe:
        turns = turns_sent(chat, reply_id)
        worded = [_for_the_model(turn.stored, turn.messages()) if turn.patches else turn.stored for turn in turns]
        return list(chain.from_iterable(worded))
    path = chat.path(reply_id)
    threads = (message.reply.thread for message in path if message.reply and message.reply.thread)
    reworded = {id: list(map(dict, wordings)) for thread in threads for id, wordings in thread.reworded.items()}
    return [
        message
        for turn in turns_of(path[:-1])
        for message in _for_the_model(
            turn, _reworded(turn[0], reworded[turn[0].id]) if turn[0].id in reworded else turn
        )
    ]


def is_as_requested(chat: Chat, reply_id: str) -> bool:
    """Whether the chat is unedited since this reply's request."""
    return all(chat.edited_in <= first.revision for first in chat.reply(reply_id).completions[:1])


def source_of(chat: Chat, reply_id: str) -> list[HeldTurn]:
    """What a recipe with this base can refer to. It needs `is_as_requested`."""
    reply = chat.messages[reply_id]
    answer = reply if chat.reply(reply_id).ended_in else reply.model_copy(update={"parts": ()})  # It may yet change.
    return [*turns_sent(chat, reply_id), HeldTurn([answer])]


def path_as_turns(chat: Chat, message_id: str | None) -> list[HeldTurn]:
    return list(map(HeldTurn, turns_of(chat.path(message_id))))


def turns_sent(chat: Chat, reply_id: str) -> list[HeldTurn]:
    steps: list[tuple[Message, Recipe]] = []
    message: Message | None = chat.messages[reply_id]
    memo = None
    while message and message.reply and (recipe := message.reply.recipe):
        if memo := recipe.worked_out.get(chat.edited_in):
            break
        steps.append((message, recipe))
        message = chat.messages[recipe.base] if recipe.base else None
    if memo:
        turns = [HeldTurn([chat.messages[id] for id in ids], patches) for ids, patches in memo]
    else:
        turns = path_as_turns(chat, message.parent_id) if message else []
    for reply, recipe in reversed(steps):
        added, above = added_above(chat, reply.parent_id, recipe)
        if message:
            turns.append(HeldTurn([message]))
        turns, message = assembled(recipe, turns if message else path_as_turns(chat, above), added), reply
    # Memos are spaced so that a request follows few recipes, and yet all of them together grow only with the chat.
    if len(steps) * _MEMO_TURNS_PER_STEP > len(turns):
        steps[0][1].worked_out[chat.edited_in] = [([each.id for each in turn.stored], turn.patches) for turn in turns]
    return turns


def added_above(chat: Chat, parent_id: str | None, recipe: Recipe) -> tuple[list[Message], str | None]:
    """The messages just above a reply that its recipe names, last first, and the id of the one above them."""
    added, above = [], parent_id
    for _ in range(sum(piece for piece in recipe.turns if type(piece) is int)):
        added.append(chat.messages[above or ""])
        above = added[-1].parent_id
    return added, above


def assembled(recipe: Recipe, source: list[HeldTurn], added: list[Message]) -> list[HeldTurn]:
    turns: list[HeldTurn] = []
    for piece in recipe.turns:
        if isinstance(piece, tuple):
            turns += source[piece[0] : piece[1]]
        elif isinstance(piece, int):
            turns += map(HeldTurn, turns_of([added.pop() for _ in range(piece)]))
        else:
            turns.append(with_rewording(source[piece.at], piece))
    return turns


def with_rewording(turn: HeldTurn, piece: Reworded) -> HeldTurn:
    return HeldTurn(turn.stored, turn.patches[: piece.keep] + ((piece.patch,) if piece.patch else ()))


def _reworded(first: Message, wordings: Sequence[dict[str, Any]]) -> list[Message]:
    return [Message(id=f"{first.id}_{n}", created_at=first.created_at, **each) for n, each in enumerate(wordings)]


def _for_the_model(stored: list[Message], sent: list[Message]) -> list[Message]:
    return with_provider_data(stored, sent) if sent is not stored and stored[0].role == "assistant" else sent
