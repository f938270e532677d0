"""What the Triton back end must do. CI runs these in Triton's interpreter, and `scripts/gpu-check` on a GPU."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from minutebook_engine.backends.cuda.backend import TritonBackend
from minutebook_engine.backends.cuda.sampler import DeviceSampler
from minutebook_engine.backends.cuda.self_check import self_check
from minutebook_engine.messages import EngineInfo, EngineRequest, Token
from minutebook_engine.sampling.sampler import NOT_FINITE, draw
from minutebook_engine.scheduling.capacity import Capacity
from minutebook_engine.scheduling.sequence import Sequence
from tests.engine.backends import torch_backend, torch_model
from tests.engine.support import (
    POISON,
    ROOMY,
    SHAPES,
    engine_on,
    greedy,
    logits_along,
    overlapping_requests,
    poison,
    prompt,
    run_ids,
    worst_error,
    write_checkpoint,
)

TOLERANCES = {"float32": 1e-4, "float16": 0.01, "bfloat16": 0.06}


@dataclass(frozen=True)
class GpuSetup:
    folder: Path
    device: str
    dtype: str

    def backend(self, capacity=ROOMY):
        backend = TritonBackend(torch_model(self.folder, self.device, self.dtype), capacity)
        backend.cache.fill_(torch.nan)  # Any read of a place that was never written shows.
        return backend


def logits_match_torch(rig, shape, lengths):
    write_checkpoint(rig.folder, **SHAPES[shape])
    texts = [prompt(length, seed=length) for length in lengths]
    capacity = replace(ROOMY, slots=len(lengths), prefill_budget=max(48, 12 * len(lengths)))
    expected = logits_along(engine_on(torch_backend(rig.folder)), texts, 2)
    assert worst_error(logits_along(engine_on(rig.backend(capacity)), texts, 2), expected) < TOLERANCES[rig.dtype]


def every_token_reaches_its_own_request(rig):
    """Thirty requests overlap in a cache that is too small. Rounding may break a tie, so each token need only be
    nearly the best after its own request's text."""
    write_checkpoint(rig.folder)
    requests = overlapping_requests(30)
    replies = run_ids(engine_on(rig.backend(Capacity(5, 12, 128, 40)), stop_tokens=tuple(range(8))), requests)
    reference = engine_on(torch_backend(rig.folder))
    for request, reply in zip(requests, replies, strict=True):
        assert len(reply) == request.max_tokens or reply[-1] < 8
        [logits] = logits_along(reference, [request.prompt + reply[:-1]], len(reply))
        assert (logits.max(-1) - logits[range(len(reply)), reply]).max() < 4 * TOLERANCES[rig.dtype]


def nan_harms_no_neighbour(rig):
    poison(write_checkpoint(rig.folder, num_hidden_layers=1))
    healthy, engine = greedy(prompt(3), 2, logit_bias={POISON: -100}), engine_on(rig.backend())
    broken, reply = run_ids(engine, [greedy([POISON, 1, 2]), healthy])
    assert broken == [NOT_FINITE]
    assert [type(token) for token in reply] == [int, int]


def the_self_check_passes(rig):
    write_checkpoint(rig.folder, num_hidden_layers=1)
    backend = rig.backend()
    self_check(backend, backend.model)


class Masked:
    """Its mask is longer than the vocabulary needs, as llguidance's can be."""

    def __init__(self, allowed):
        self.mask = np.packbits(np.resize(allowed, (len(allowed) // 32 + 2) * 32), bitorder="little").view(np.int32)

    def advance(self, token):
        return None


def the_device_draws_what_the_host_draws(rig, vocabulary=5003, steps=4):
    random = np.random.default_rng(0)
    favourites = [3, 4200, 5002]
    settings = [
        {"temperature": 0},
        {"temperature": 0, "presence_penalty": 1, "frequency_penalty": 0.7, "generated": [3, 3]},
        {"temperature": 0, "repetition_penalty": 3},
        {"seed": 2**64, "temperature": 2, "logprobs": 3},
        {"seed": -(2**63), "temperature": 3, "top_k": 7, "logprobs": 0},
        {"temperature": 3, "top_p": 0.3},
        {"temperature": 3, "top_k": 50, "top_p": 0.5, "min_p": 0.1},
        {"temperature": 3, "min_p": 0.05, "logit_bias": {3: -100, 17: 9}},
    ]
    loaded = EngineInfo("", "", "none", 100, 12, vocabulary, ())
    sequences = [
        Sequence(id, EngineRequest("ada", [4200], 50, **options), loaded) for id, options in enumerate(settings)
    ]
    for allowed in (np.arange(vocabulary) % 7 == 2, np.zeros(vocabulary, bool)):
        sequences.append(Sequence(len(sequences), EngineRequest("ada", [1], 50), loaded, Masked(allowed)))
    sampler = DeviceSampler(12, vocabulary, torch.device(rig.device))
    for step in range(steps):
        logits = random.normal(size=(12, vocabulary)).astype(np.float32)
        logits[:, favourites] = [9, 8.5, 8]
        rows = {11 - index: sequence for index, sequence in enumerate(sequences)}
        for index, sequence in enumerate(sequences):
            sequence.slot = index if step < steps - 1 else index + 1  # As after a preemption.
        for row, (sequence, found) in zip(
            rows, sampler.sample(torch.from_numpy(logits).to(rig.device), rows)(), strict=True
        ):
            _assert_same_draw(found, draw(logits[row], sequence))
            if isinstance(found, Token):
                assert sampler.newest[sequence.slot] == found.id
                sequence.accept(found)


def _assert_same_draw(found, expected):
    if not isinstance(expected, Token):
        assert str(found) == str(expected)
        return
    assert (found.id, found.logprob is None) == (expected.id, expected.logprob is None)
    np.testing.assert_allclose(found.logprob or 0, expected.logprob or 0, atol=1e-4)
    np.testing.assert_allclose(found.top_logprobs, expected.top_logprobs, atol=1e-4)
