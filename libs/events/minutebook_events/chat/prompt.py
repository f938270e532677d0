"""What a model is shown: the path from the root, as it stood when the completion was requested."""

from collections.abc import Callable, Iterator, Sequence

from minutebook_events.chat import chores
from minutebook_events.chat.copies import split_tool_results
from minutebook_events.chat.found_passages import (
    parts_of_first_search,
    with_first_passages,
    with_passages_as_results,
    without_files,
)
from minutebook_events.chat.parts_as_text import with_parts_as_text
from minutebook_events.chat.reply import CheckStep, Completion, Reply
from minutebook_events.chat.rounds import split_into_rounds, with_results_first
from minutebook_events.chat.sent_messages import as_sent, is_as_requested
from minutebook_events.chat.sent_settings import whole_options
from minutebook_events.chat.state import Chat, Message, holds_any
from minutebook_events.file_search import FILE_SEARCH
from minutebook_events.options import Options
from minutebook_events.parts import Part, Reasoning, Role, Summary, Text, ToolCall, ToolResult, has_valid_arguments

_SUMMARY_TOKENS = 4096
_SUMMARISE = (
    "Summarise the conversation so far, for an assistant that will carry it on and will see nothing else of it. "
    "Keep the goals, decisions, facts, names, numbers and tool results that still matter, and say what is left to do. "
    "Write only the summary."
)
_SUMMARY_FOLLOWS = "The earlier part of this conversation was replaced by this summary of it:\n\n"


def prompt(
    chat: Chat, reply_id: str, completion: Completion, context_length: int | None = None
) -> tuple[list[Message], Options]:
    """Builds a completion's prompt.

    It is the same at every takeover and replay, unless the chat was edited since the request.
    """
    reply = chat.messages[reply_id]
    if completion.purpose == "aside":
        return with_instructions_and_summary(
            [_synthetic_message(reply, "user", completion.question or "")], completion.options
        ), completion.options
    if chat.reply(reply_id).thread:
        messages = as_sent(chat, reply_id)
    else:
        messages = history(chat, reply.parent_id, completion.revision, turn=reply_id)
    if completion.options.forget_reasoning:
        messages = list(_filter_parts(messages, lambda _, part: not isinstance(part, Reasoning)))
    if completion.first_part:
        so_far = reply.model_copy(update={"parts": reply.parts[: completion.first_part]})
        messages += _as_of([with_passages_as_results(so_far)], 0)
    agenda = chat.reply(reply_id).agenda
    if agenda.search:
        messages = without_files(messages, agenda.search.attachments)
    if completion.purpose in ("title", "tags", "follow_ups"):
        return [
            _synthetic_message(reply, "user", chores.chore_prompt(completion.purpose, messages))
        ], completion.options
    options = whole_options(chat, reply_id, completion.options)
    if completion.purpose == "answer":
        offered = {"tools": options.tools + tuple(tool.function for tool in agenda.tools)}
        spare = {"spare_tools": tuple(tool.name for tool in agenda.tools if tool.id == FILE_SEARCH)}
        messages = with_first_passages(messages, reply) if agenda.search and completion.first_part else messages
        return with_instructions_and_summary(messages, options), options.model_copy(update=offered | spare)
    messages = with_instructions_and_summary(messages, options)
    answered = {part.call_id for message in messages for part in message.parts if isinstance(part, ToolResult)}
    settled = _filter_parts(messages, lambda _, part: not isinstance(part, ToolCall) or part.id in answered)
    limit = min(_SUMMARY_TOKENS, context_length // 8) if context_length else None
    # Nothing is dropped to make a summary fit, unless the caller asked for truncation.
    options = Options(max_tokens=limit or None, truncate=completion.options.truncate)
    return [*settled, _synthetic_message(reply, "user", _SUMMARISE)], options


def history(chat: Chat, message_id: str | None, revision: int, *, turn: str | None = None) -> list[Message]:
    """The path to a message, without what had been omitted by then, and without other turns that were not over."""

    def stands(message: Message) -> bool:
        reply_id = message.id if message.reply else message.pending_on
        return reply_id is None or reply_id == turn or counts_in_prompts(chat, reply_id, revision)

    path = chat.path(message_id)
    inputs = (each for message in path if _was_blocked(message, revision) for each in input_of(chat, message.id))
    blocked = {each.id for each in inputs if not is_instruction(each)}
    # Above a stateless reply, the path may have turns that its client had dropped or changed.
    resent = (at for at, each in reversed(list(enumerate(path))) if each.reply and each.reply.recipe and stands(each))
    at = next((at for at in resent if not _was_blocked(path[at], revision)), 0)
    start = at if at and is_as_requested(chat, path[at].id) else 0
    rest = (message for message in path[start:] if stands(message) and message.id not in blocked)
    return _as_of([*(as_sent(chat, path[start].id) if start else ()), *rest], revision)


def input_of(chat: Chat, reply_id: str) -> list[Message]:
    """Returns the messages that a tripped input check blocks: those that no earlier check had passed or blocked."""
    checks = (check.revision for check in chat.reply(reply_id).checks if check.stage == "input")
    messages, is_past_a_block, revision = [], False, max(checks, default=chat.revision)
    for message in reversed(chat.path(chat.messages[reply_id].parent_id)):
        if message.reply is None:
            if is_instruction(message) or not is_past_a_block:
                messages.append(message)
        elif _was_blocked(message, revision):
            is_past_a_block = True
        elif _has_passed(message.reply, revision):
            break
    return messages[::-1]


def counts_in_prompts(chat: Chat, reply_id: str, revision: int) -> bool:
    """Whether prompts include a reply: once it has ended, unless it failed and had pending messages, which go too."""
    reply, asked = chat.reply(reply_id), chat.messages[chat.messages[reply_id].parent_id or reply_id]
    withdrawn = reply.status == "failed" and asked.pending_on == reply_id
    return reply.ended_in is not None and reply.ended_in <= revision and not withdrawn


def with_instructions_and_summary(messages: Sequence[Message], options: Options) -> list[Message]:
    """Returns the messages with this call's instructions first, and the newest summary in place of all it covers."""
    instructions = [
        _synthetic_message(first, "system", options.instructions) for first in messages[:1] if options.instructions
    ]
    for index in reversed(range(len(messages))) if holds_any(messages, Summary) else ():
        if any(isinstance(part, Summary) for part in messages[index].parts):
            return with_parts_as_text(
                [*instructions, *_from_summary(messages[:index], messages[index], messages[index + 1 :])]
            )
    return with_parts_as_text([*instructions, *messages])


def is_instruction(message: Message) -> bool:
    """Whether this is a system or developer message, which no summary or truncation drops."""
    return message.role in ("system", "developer")


def _as_of(path: Sequence[Message], revision: int) -> list[Message]:
    """Drops omitted parts, and what servers refuse: a call that was cut off, and a result whose call is gone."""
    lost_calls: set[str] = set()

    def is_kept(message: Message, part: Part) -> bool:
        kept = not _is_omitted(message, part, revision)
        if isinstance(part, ToolCall):
            is_ours = message.reply and message.reply.handles_tool(part.name)
            kept = kept and (is_ours or not _was_cut(message) or has_valid_arguments(part))
            (lost_calls.discard if kept else lost_calls.add)(part.id)
        return kept and not (isinstance(part, ToolResult) and part.call_id in lost_calls)

    messages: list[Message] = []
    for message in path:
        if message.reply and (message.reply.calls or message.reply.agenda.tools):
            kept = {index for index, part in enumerate(message.parts) if is_kept(message, part)}
            messages += split_into_rounds(message, kept - parts_of_first_search(message))
        else:
            messages += (each for left in _filter_parts([message], is_kept) for each in split_tool_results(left))
    return with_results_first(m for m in messages if m.parts or not (m.reply or None in m.omitted(revision)))


def _was_blocked(message: Message, revision: int) -> bool:
    if not (message.reply and message.reply.retraction and message.reply.retraction.stage == "input"):
        return False
    return all(_had_ended(check, revision) for check in message.reply.checks if check.verdict == "tripped")


def _has_passed(reply: Reply, revision: int) -> bool:
    """Whether the reply's input had passed. With no guardrails, whatever the model answered counts as passed."""
    if check := reply.check("input"):
        return check.verdict == "passed" and _had_ended(check, revision)
    return not reply.agenda.input_guardrails and any(each.revision <= revision for each in reply.completions)


def _had_ended(check: CheckStep, revision: int) -> bool:
    return check.ended_in is not None and check.ended_in <= revision


def _from_summary(before: Sequence[Message], holder: Message, after: Sequence[Message]) -> Iterator[Message]:
    summary = next(part for part in holder.parts if isinstance(part, Summary))
    rest: tuple[Part, ...] = tuple(part for part in holder.parts if part is not summary)
    following = [holder.model_copy(update={"parts": rest}), *after] if rest else after
    yield from {repr(message.parts): message for message in before if is_instruction(message)}.values()
    yield _synthetic_message(holder, "user", _SUMMARY_FOLLOWS + summary.text).model_copy(update={"id": holder.id})
    if not following or following[0].role == "assistant":
        yield from [message for message in before if message.role == "user"][-1:]  # The question that it answers.
    yield from following


def _filter_parts(messages: Sequence[Message], is_kept: Callable[[Message, Part], bool]) -> Iterator[Message]:
    """The messages with only those parts, and without any that this leaves empty."""
    for message in messages:
        parts = tuple(part for part in message.parts if is_kept(message, part))
        if len(parts) == len(message.parts):
            yield message
        elif parts:
            yield message.model_copy(update={"parts": parts})


def _is_omitted(message: Message, part: Part, revision: int) -> bool:
    """Whether the part is omitted. A retraction may have removed the part that an omission points at."""
    return bool(message.omissions) and any(
        index is None or (index < len(message.parts) and message.parts[index] is part)
        for index in message.omitted(revision)
    )


def _was_cut(message: Message) -> bool:
    outcome = message.reply.outcome if message.reply else None
    return outcome is not None and outcome.reason not in ("stop", "tool_calls")


def _synthetic_message(beside: Message, role: Role, text: str) -> Message:
    return Message(id="", role=role, parts=(Text(text=text),), created_at=beside.created_at)
