"""A completion as a request to the engine's process."""

from typing import TypeVar

from minutebook_engine.messages import EngineRequest
from minutebook_events.base import JsonObject
from minutebook_events.options import DEFAULT_MAX_TOKENS
from minutebook_worker.engines.base import CompletionTask

_T = TypeVar("_T")


def request_for(
    task: CompletionTask, prompt: list[int], grammar: str | None, context_length: int, defaults: JsonObject
) -> EngineRequest:
    """`defaults` is the checkpoint's generation config."""
    options = task.options
    return EngineRequest(
        owner=task.owner,
        prompt=prompt,
        generated=task.so_far.token_ids,
        max_tokens=min(options.max_tokens or DEFAULT_MAX_TOKENS, context_length - len(prompt)),
        seed=_given(options.seed, task.seed),
        temperature=_given(options.temperature, _default(defaults, "temperature")),
        top_p=_given(options.top_p, _default(defaults, "top_p")),
        top_k=max(options.top_k or 0, 0),
        min_p=options.min_p or 0.0,
        presence_penalty=options.presence_penalty or 0.0,
        frequency_penalty=options.frequency_penalty or 0.0,
        repetition_penalty=options.repetition_penalty or 1.0,
        logit_bias=options.logit_bias or {},
        logprobs=options.logprobs,
        ignore_eos=bool(options.ignore_eos),
        grammar=grammar,
    )


def _given(value: _T | None, default: _T) -> _T:
    return default if value is None else value


def _default(defaults: JsonObject, name: str) -> float:
    value = defaults.get(name)
    return float(value) if isinstance(value, int | float) else 1.0
