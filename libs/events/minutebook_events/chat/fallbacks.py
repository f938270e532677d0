"""When a completion moves to another model, and to which.

A move has two parts, as an ending has. `CompletionPassedOn` in the completion's deltas shuts out the old model's
workers, and `CompletionMoved` in the record then gives it to the new model. It keeps its id.
"""

from collections.abc import Iterator, Sequence

from minutebook_events.agenda import Agenda, Fallback
from minutebook_events.chat.events import CompletionMoved
from minutebook_events.chat.reply import Reply
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Code, Problem

_DOWN: tuple[Code, ...] = ("no_worker", "upstream_error")
_LIMITED: tuple[Code, ...] = ("rate_limit_exceeded", "queue_full")
_TOO_SMALL: tuple[Code, ...] = ("context_length_exceeded",)
_OUT_OF_CREDIT = 402


def fallbacks_after(reply: Reply, completion_id: str, run: CompletionRun, problem: Problem) -> Sequence[Fallback]:
    """The models that may take over after this problem, in order. There are none once there has been output."""
    is_the_models = problem.code in (*_DOWN, *_LIMITED, *_TOO_SMALL) or problem.upstream_status == _OUT_OF_CREDIT
    completion = reply.completion(completion_id)
    if completion is None or not is_the_models or run.prompt or run.closed:
        return ()
    return reply.fallbacks_of(completion)


def move_after(reply: Reply, reply_id: str, completion_id: str, run: CompletionRun) -> CompletionMoved | None:
    """The move that the deltas have begun, unless the record already has it."""
    completion = reply.completion(completion_id)
    if completion is None or completion.outcome or (passed := run.passed_on_by(completion.model)) is None:
        return None
    left = CompletionRun(run.events[: run.events.index(passed)])
    return CompletionMoved(
        reply_id=reply_id,
        completion_id=completion_id,
        from_model=completion.model,
        model=passed.model,
        price=next(each.price for each in reply.agenda.fallbacks if each.model == passed.model),
        cause=passed.problem.code,
        claims=left.claims,
        provenance=left.request.provenance if left.request else None,
        problem=passed.problem,
        sent=left.request.sent if left.request else None,
    )


def moves_at_the_start(
    reply_id: str, completion_id: str, model: str, agenda: Agenda, passed_over: Sequence[Problem]
) -> Iterator[CompletionMoved]:
    """One move for each model, from the first on, that could not take the request when it came."""
    for problem, fallback in zip(passed_over, agenda.fallbacks, strict=False):
        yield CompletionMoved(
            reply_id=reply_id,
            completion_id=completion_id,
            from_model=model,
            model=fallback.model,
            price=fallback.price,
            cause=problem.code,
            problem=problem,
        )
        model = fallback.model
