"""The messages that an upstream gets, in the shapes that its template needs."""

from collections.abc import Sequence

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_formats.conversation import chat_messages
from minutebook_formats.prompt.turns import normalise_turn, with_alternating_roles
from minutebook_formats.upstream.target import Target


def upstream_turns(target: Target, messages: Sequence[Message]) -> list[JsonObject]:
    turns = chat_messages(messages)
    if target.strict_roles:
        turns = with_alternating_roles(
            [normalise_turn(turn, knows_developer=False) if _is_text(turn) else turn for turn in turns]
        )
    for turn in turns:
        turn.pop("thinking", None)
        refused = target.format == "gpt_oss" and turn["content"] and "tool_calls" in turn  # By Harmony's template.
        if "reasoning_content" in turn and target.send_template_arguments and not refused:
            turn["thinking"] = turn["reasoning_content"]
    return turns


def _is_text(turn: JsonObject) -> bool:
    return isinstance(turn["content"], str) or all("text" in piece for piece in turn["content"])
