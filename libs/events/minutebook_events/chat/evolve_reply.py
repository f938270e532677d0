"""How events change a reply, and the message that holds it."""

from typing import Any, TypeVar

from minutebook_events.chat.events import (
    ASIDES,
    CancelRequested,
    CompletionEnded,
    CompletionMoved,
    CompletionRequested,
    ReplyEnded,
    ReplyEvent,
    ReplyHidden,
)
from minutebook_events.chat.reply import (
    CheckStep,
    Completion,
    CompletionOutcome,
    Reply,
    Retraction,
    ToolStep,
    output_check_id,
)
from minutebook_events.chat.state import Message
from minutebook_events.chat.step_events import (
    ActionRequested,
    CallEvent,
    CheckEnded,
    CheckRequested,
    FollowUpsSuggested,
    InputGiven,
    InputRequested,
    ReplyRetracted,
    ToolCallEnded,
    ToolCallRequested,
)
from minutebook_events.parts import text_of

_Step = TypeVar("_Step", Completion, ToolStep, CheckStep)


def evolve_reply(message: Message, event: ReplyEvent, revision: int) -> Message:
    assert message.reply is not None
    reply = message.reply.model_copy(update=_changes(message.reply, event, revision, len(message.parts)))
    parts = () if isinstance(event, ReplyRetracted) else message.parts
    if isinstance(event, ToolCallEnded) or (isinstance(event, CompletionEnded) and event.purpose not in ASIDES):
        parts += event.parts
    return message.model_copy(update={"reply": reply, "parts": parts})


def _changes(reply: Reply, event: ReplyEvent, revision: int, parts: int) -> dict[str, Any]:
    match event:
        case CompletionRequested():
            completion = Completion(id=event.completion_id, revision=revision, first_part=parts, **vars(event))
            kind = "asides" if event.purpose in ASIDES else "completions"
            return {kind: (*getattr(reply, kind), completion)}
        case CompletionMoved():
            moved = {"model": event.model, "price": event.price, "fallback_from": reply.model}
            return {
                "completions": _with(reply.completions, event.completion_id, **moved),
                "asides": _with(reply.asides, event.completion_id, **moved),
            }
        case CompletionEnded() if event.purpose in ASIDES:
            outcome, text = CompletionOutcome(**vars(event)), text_of(event.parts)
            ended = reply.model_copy(
                update={"asides": _with(reply.asides, event.completion_id, outcome=outcome, text=text)}
            )
            return {"asides": _without_unneeded_text(ended)}
        case CompletionEnded():
            return {
                "completions": _with(reply.completions, event.completion_id, outcome=CompletionOutcome(**vars(event)))
            }
        case CancelRequested():
            return {"cancel_requested": True}
        case ReplyEnded():
            return {"status": event.status, "ended_in": revision, "asides": _without_unneeded_text(reply)}
        case ReplyHidden():
            return {"hidden": True}
        case CheckRequested():
            return {"checks": (*reply.checks, CheckStep(id=event.step_id, stage=event.stage, revision=revision))}
        case CheckEnded():
            checks = _with(reply.checks, event.step_id, verdict=event.verdict, ended_in=revision)
            if reply.status == "active":
                return {"checks": checks}
            return {"checks": checks, "asides": _without_unneeded_text(reply.model_copy(update={"checks": checks}))}
        case ReplyRetracted():
            return _retracted(reply, event)
        case FollowUpsSuggested():
            return {"follow_ups": event.follow_ups}
    return {"calls": _calls(reply, event, parts)}


def _calls(reply: Reply, event: CallEvent, parts: int) -> tuple[ToolStep, ...]:
    match event:
        case ToolCallRequested() if reply.call(event.step_id):
            return _with(reply.calls, event.step_id, status="running")
        case ToolCallRequested() | ActionRequested():
            return (*reply.calls, ToolStep(id=event.step_id, status="running", **vars(event)))
        case InputRequested():
            return (*reply.calls, ToolStep(id=event.step_id, status="waiting", **vars(event)))
        case InputGiven():
            return _with(reply.calls, event.step_id, approved=event.approved, answers=event.answers)
        case ToolCallEnded():
            outcome = {"claims": event.claims, "details": event.details, "status": event.ending}
            return _with(reply.calls, event.step_id, added_parts=(parts, parts + len(event.parts)), **outcome)


def _retracted(reply: Reply, event: ReplyRetracted) -> dict[str, Any]:
    """Returns the changes that remove everything that the model or a tool wrote from the reply."""

    def without_output(completion: Completion) -> Completion:
        outcome = completion.outcome and completion.outcome.model_copy(update={"logprobs": ()})
        return completion.model_copy(update={"outcome": outcome, "text": None, "question": None, "first_part": 0})

    return {
        "retraction": Retraction(stage=event.stage, guardrail=event.guardrail),
        "completions": tuple(map(without_output, reply.completions)),
        "asides": tuple(map(without_output, reply.asides)),
        "calls": (),
    }


def _without_unneeded_text(reply: Reply) -> tuple[Completion, ...]:
    """Drops each aside's text once no step needs it. The user must not see a guardrail's question, for example."""
    running = {step.id for step in reply.steps} if reply.asides else set()
    unchecked = {check.id for check in reply.checks if check.verdict is None}
    return tuple(
        aside.model_copy(update={"text": None, "question": None})
        if aside.outcome and aside.for_step_id not in running and output_check_id(aside.id) not in unchecked
        else aside
        for aside in reply.asides
    )


def _with(steps: tuple[_Step, ...], step_id: str, **changes: Any) -> tuple[_Step, ...]:
    return tuple(step.model_copy(update=changes) if step.id == step_id else step for step in steps)
