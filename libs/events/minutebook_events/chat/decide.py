"""The rules of a chat: given its state, a command gives events, nothing, or a refusal."""

from typing import TypeVar

from minutebook_events.base import Event
from minutebook_events.chat.commands import (
    AddMessages,
    AnnotateChat,
    CancelReply,
    ChatCommand,
    CreateChat,
    EndCompletion,
    HideChat,
    HideReply,
    Parent,
    Place,
    RemoveMessage,
    RequestReply,
)
from minutebook_events.chat.events import (
    CancelRequested,
    ChatAnnotated,
    ChatCreated,
    ChatHidden,
    CompletionEnded,
    CompletionRequested,
    EndStatus,
    MessageAdded,
    MessageRemoved,
    ReplyEnded,
    ReplyHidden,
    ReplyStarted,
)
from minutebook_events.chat.state import Chat, ChatSummary, Completion
from minutebook_events.envelope import Actor
from minutebook_events.errors import Problem, Refusal, not_found
from minutebook_events.foreign import foreign_options
from minutebook_events.options import NamedTool, Options
from minutebook_events.outcome import FinishReason
from minutebook_events.parts import Summary, text_of
from minutebook_events.progress import CompletionClosed
from minutebook_events.run import Run

_C = TypeVar("_C", bound=ChatSummary)
_STATUS: dict[FinishReason, EndStatus] = {"cancelled": "cancelled", "error": "failed"}
_NO_SUMMARY = Problem(code="upstream_error", message="The model was asked for a summary, and wrote none.")


def decide(command: ChatCommand, chat: Chat | None, actor: Actor) -> list[Event]:
    if isinstance(command, CreateChat):
        return _create(command, chat, actor)
    chat = visible(chat, actor)
    if chat.hidden and isinstance(command, AnnotateChat | AddMessages | RemoveMessage | RequestReply):
        raise Refusal("not_found", "This chat has been deleted.")
    match command:
        case AnnotateChat():
            return [] if chat.extras | command.extras == chat.extras else [ChatAnnotated(extras=command.extras)]
        case HideChat():
            return [] if chat.hidden else [ChatHidden()]
        case HideReply():
            return [] if chat.reply(command.reply_id).hidden else [ReplyHidden(reply_id=command.reply_id)]
        case RemoveMessage():
            return _remove(command, chat)
        case AddMessages():
            return _add_messages(command, chat)
        case RequestReply():
            return _request_reply(command, chat)
        case CancelReply():
            return _cancel(command, chat)
        case EndCompletion():
            return _end_completion(command, chat)


def visible(chat: _C | None, actor: Actor) -> _C:
    """Another owner's chat looks exactly like a missing one, to an admin too."""
    if chat is None or (actor.kind == "account" and actor.id != chat.owner):
        raise Refusal("not_found", "There is no such chat.")
    return chat


def _create(command: CreateChat, chat: Chat | None, actor: Actor) -> list[Event]:
    if chat is None:
        return [ChatCreated(owner=actor.id, **vars(command))]
    if (visible(chat, actor).door, chat.title) != (command.door, command.title):
        raise _reused()
    return []


def _add_messages(command: AddMessages, chat: Chat) -> list[Event]:
    events: list[Event] = []
    parent_id = _parent_id(command.parent, chat)
    for message_id, draft in command.drafts.items():
        stored = chat.messages.get(message_id)
        if stored is None:
            events.append(
                MessageAdded(message_id=message_id, parent_id=parent_id, pending_on=command.pending_on, **vars(draft))
            )
        elif (stored.role, stored.parts, stored.name) != (draft.role, draft.parts, draft.name):
            raise _reused()
        parent_id = message_id
    return events


def _remove(command: RemoveMessage, chat: Chat) -> list[Event]:
    message = chat.messages.get(command.message_id)
    if message is None or command.part_index not in (None, *range(len(message.parts))):
        raise not_found("message", command.message_id)
    return [] if message.removed(chat.revision) & {None, command.part_index} else [MessageRemoved(**vars(command))]


def _request_reply(command: RequestReply, chat: Chat) -> list[Event]:
    if stored := chat.messages.get(command.reply_id):
        if stored.reply is None or stored.reply.fingerprint != command.fingerprint:
            raise _reused()
        return []
    parent_id = _parent_id(command.parent, chat)
    if parent_id is None:
        raise Refusal("invalid_request", "There is no message to reply to.")
    check_options(command.options)
    seed = command.seed if command.options.seed is None else command.options.seed
    fields = vars(command) | {"parent_id": parent_id, "seed": seed}
    return [ReplyStarted(**fields), CompletionRequested(**fields)]


def check_options(options: Options) -> None:
    names = [tool.get("name") for tool in options.tools]
    if not all(isinstance(name, str) and name for name in names):
        raise Refusal("invalid_request", "Every tool needs a name.", param="tools")
    if not all(isinstance(tool.get("parameters"), dict | None) for tool in options.tools):
        raise Refusal("invalid_request", "A tool's parameters must be a JSON Schema object.", param="tools")
    if not all(isinstance(tool.get("description"), str | None) for tool in options.tools):
        raise Refusal("invalid_request", "A tool's description must be a string.", param="tools")
    foreign_options(options.extra_body)
    if options.tool_choice == "required" and not options.offered_tools:
        raise Refusal("invalid_request", "tool_choice requires a call, but no tools are offered.", param="tool_choice")
    if isinstance(options.tool_choice, NamedTool) and options.tool_choice.name not in names:
        message = f"tool_choice names {options.tool_choice.name!r}, which is not among the tools."
        raise Refusal("invalid_request", message, param="tool_choice")


def _cancel(command: CancelReply, chat: Chat) -> list[Event]:
    reply = chat.reply(command.reply_id)
    if reply.status != "active" or reply.cancel_requested:
        return []  # A cancel can race the last token, and losing is no error.
    return [CancelRequested(reply_id=command.reply_id, reason=command.reason)]


def _end_completion(command: EndCompletion, chat: Chat) -> list[Event]:
    reply, run = chat.reply(command.reply_id), command.run
    completion = reply.running
    if completion is None or completion.id != command.completion_id or run.closed is None:
        return []  # Whoever finds a close records it, so several may try.
    ended = _outcome(command.reply_id, completion, run, run.closed)
    status = _STATUS.get(ended.reason, "finished")
    if status == "finished" and completion.purpose == "summary_then_answer":
        if not reply.cancel_requested:
            fields = dict(completion) | {"completion_id": f"{completion.id}_answer", "purpose": "answer"}
            return [ended, CompletionRequested(reply_id=command.reply_id, **fields)]
        status = "cancelled"
    return [ended, ReplyEnded(reply_id=command.reply_id, status=status)]


def _outcome(reply_id: str, completion: Completion, run: Run, closed: CompletionClosed) -> CompletionEnded:
    parts = run.parts
    if completion.purpose != "answer":
        summary = "" if closed.reason in _STATUS else text_of(parts).strip()
        parts = (Summary(text=summary),) if summary else ()
        if not summary and closed.reason not in _STATUS:
            closed = closed.model_copy(update={"reason": "error", "problem": _NO_SUMMARY})
    return CompletionEnded(
        reply_id=reply_id,
        completion_id=completion.id,
        model=completion.model,
        reason=closed.reason,
        usage=run.usage,
        cost=completion.price.of(run.usage) if completion.price else None,
        timings=run.timings(closed),
        claims=run.claims,
        provenance=run.prompt.provenance if run.prompt else None,
        parts=parts,
        logprobs=run.logprobs,
        stop_string=closed.stop_string,
        problem=closed.problem,
    )


def _parent_id(parent: Parent, chat: Chat) -> str | None:
    if parent is Place.HEAD:
        return chat.head
    if parent is Place.BESIDE_HEAD:
        return chat.messages[chat.head].parent_id if chat.head else None
    if parent is not None and parent not in chat.messages:
        raise not_found("message", parent)
    return parent


def _reused() -> Refusal:
    return Refusal("idempotency_key_reused", "This Idempotency-Key was already used for a different request.")
