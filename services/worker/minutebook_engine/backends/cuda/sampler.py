"""Draws tokens on the device, where the next step can read them before the host has."""

import math
import struct

import numpy as np
import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from minutebook_engine.backends.base import Draws
from minutebook_engine.backends.cuda.kernels import sampling
from minutebook_engine.backends.cuda.staging import UploadBuffer, download, record_event, upload
from minutebook_engine.messages import EngineRequest, RequestError, Token
from minutebook_engine.sampling.noise import noise_key
from minutebook_engine.sampling.sampler import NOT_FINITE, NOTHING_ALLOWED, SCORE_CUTOFF, inverse_temperature, is_greedy
from minutebook_engine.scheduling.sequence import Sequence

_BLOCK = 4096
_RECORD = struct.Struct("<7i6f12x")
_FAILURES = {sampling.NOT_FINITE.value: NOT_FINITE, sampling.NOTHING_ALLOWED.value: NOTHING_ALLOWED}


class DeviceSampler:
    def __init__(self, slots: int, vocabulary: int, device: torch.device) -> None:
        self.newest = torch.zeros(slots, dtype=torch.int32, device=device)
        """The last token drawn in each slot."""
        self._vocabulary, self._device = vocabulary, device
        self._records = UploadBuffer(slots * sampling.WORDS.value, device)
        self._masks = UploadBuffer(slots * cdiv(vocabulary, 32), device)
        self._history = torch.zeros(slots, vocabulary, dtype=torch.int32, device=device)
        self._biases = torch.zeros(slots, vocabulary, dtype=torch.float32, device=device)
        self._scores = torch.empty(slots, vocabulary, dtype=torch.float32, device=device)
        self._history_ends: dict[int, tuple[int, int]] = {}

    def sample(self, logits: Tensor, rows: dict[int, Sequence]) -> Draws:
        self._stage(rows)
        results = self._launch(logits, len(rows))
        tokens = download(results)
        logprobs = {
            draw: _logprobs(logits[row], results[draw : draw + 1], sequence.request.logprobs)
            for draw, (row, sequence) in enumerate(rows.items())
            if sequence.request.logprobs is not None
        }
        wait = record_event(self._device)

        def read() -> list[tuple[Sequence, Token | RequestError]]:
            wait()
            outcomes = [_outcome(token, logprobs.get(draw)) for draw, token in enumerate(tokens.tolist())]
            return list(zip(rows.values(), outcomes, strict=True))

        return read

    def _stage(self, rows: dict[int, Sequence]) -> None:
        records = np.frombuffer(b"".join(_record(*item) for item in rows.items()), np.int32)
        self._records.begin()[: len(records)] = records
        self._records.send(len(records))
        for sequence in rows.values():
            if _has_history(sequence.request):
                self._stage_history(sequence)
        if grammars := {draw: sequence.grammar for draw, sequence in enumerate(rows.values()) if sequence.grammar}:
            masks = self._masks.begin().reshape(len(self.newest), -1)
            for draw, grammar in grammars.items():
                masks[draw] = grammar.mask[: masks.shape[1]]  # llguidance's may have a word to spare.
            self._masks.send((max(grammars) + 1) * masks.shape[1])

    def _stage_history(self, sequence: Sequence) -> None:
        """Uploads a sequence's token history if needed.

        The kernels then update it while the sequence keeps its slot.
        """
        slot, request, length = sequence.slot, sequence.request, len(sequence.tokens)
        if self._history_ends.get(slot) != (sequence.id, length):
            history, biases = np.zeros(self._vocabulary, np.int32), np.zeros(self._vocabulary, np.float32)
            history[request.prompt] = 1
            np.add.at(history, np.array(sequence.tokens[len(request.prompt) :], np.int32), 2)
            biases[list(request.logit_bias)] = list(request.logit_bias.values())
            upload(history, to=self._history[slot])
            upload(biases, to=self._biases[slot])
        self._history_ends[slot] = sequence.id, length + 1

    def _launch(self, logits: Tensor, draws: int) -> Tensor:
        def new(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.empty(draws, *shape, dtype=dtype, device=self._device)

        blocks, records, history = cdiv(self._vocabulary, _BLOCK), self._records.on_device, self._history
        scores, peaks, leads, bests, cutoffs = self._scores[:draws], new(blocks), new(blocks), new(), new()
        leaders, results = new(blocks, dtype=torch.int32), new(dtype=torch.int32)
        per_block, per_row = (self._vocabulary, _BLOCK), (self._vocabulary, _BLOCK, next_power_of_2(blocks))
        masks = self._masks.on_device
        sampling.adjust[draws, blocks](records, logits, history, self._biases, masks, scores, peaks, *per_block)
        sampling.find_cutoff[(draws,)](records, scores, peaks, bests, cutoffs, *per_row, num_warps=16)
        sampling.race[draws, blocks](records, scores, bests, cutoffs, leads, leaders, *per_block)
        sampling.conclude[(draws,)](records, bests, leads, leaders, history, self.newest, results, *per_row)
        return results


def _has_history(request: EngineRequest) -> bool:
    penalized = request.presence_penalty or request.frequency_penalty or request.repetition_penalty != 1
    return bool(penalized or request.logit_bias)


def _record(row: int, sequence: Sequence) -> bytes:
    request, greedy = sequence.request, is_greedy(sequence.request)
    return _RECORD.pack(
        *(row, sequence.slot, *noise_key(request.seed, len(sequence.tokens))),
        0 if greedy else min(max(request.top_k, 0), 2**31 - 1),
        *(_has_history(request), sequence.grammar is not None),
        *((0, 1) if greedy else (inverse_temperature(request), request.top_p)),
        math.log(request.min_p) if request.min_p else SCORE_CUTOFF,
        *(request.presence_penalty, request.frequency_penalty, request.repetition_penalty),
    )


def _logprobs(logits: Tensor, result: Tensor, alternatives: int) -> list[Tensor]:
    logprobs = logits.float().log_softmax(0)
    best, tokens = logprobs.topk(alternatives)
    return [download(tensor) for tensor in (logprobs[result.clamp_min(0)], tokens, best)]


def _outcome(token: int, logprobs: list[Tensor] | None) -> Token | RequestError:
    if token in _FAILURES:
        return RequestError(_FAILURES[token])
    if logprobs is None:
        return Token(token)
    own, tokens, best = (tensor.tolist() for tensor in logprobs)
    return Token(token, logprob=own[0], top_logprobs=tuple(zip(tokens, best, strict=True)))
