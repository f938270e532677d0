"""The GPU engine against the floor: the larger of bytes over measured bandwidth and operations over measured rate."""

import argparse
import gc
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Self

import numpy as np
import torch
from triton.testing import do_bench

from benchmarks.engine.random_model import SHAPES, random_model
from minutebook_engine.backends.cuda.backend import TritonBackend
from minutebook_engine.backends.cuda.self_check import self_check
from minutebook_engine.backends.plain.model import Model
from minutebook_engine.checkpoint.config import ModelConfig
from minutebook_engine.engine import Engine
from minutebook_engine.loading import engine_info
from minutebook_engine.messages import EngineOptions, EngineRequest
from minutebook_engine.sampling.grammar import Grammars
from minutebook_engine.scheduling.batch import Batch
from minutebook_engine.scheduling.capacity import Capacity
from minutebook_engine.sizing import gpu_capacity

CONTEXT, DECODE_STEPS = 1024, 64


@dataclass(frozen=True)
class Limits:
    bytes_per_second: float
    operations_per_second: float

    @classmethod
    def measure(cls) -> Self:
        source = torch.randn(2**29, device="cuda", dtype=torch.bfloat16)
        target, matrix = torch.empty_like(source), source[: 8192**2].view(8192, 8192)
        copy_ms = do_bench(lambda: target.copy_(source), return_mode="median")
        product_ms = do_bench(lambda: matrix @ matrix.T, return_mode="median")
        return cls(2e3 * source.nbytes / copy_ms, 2e3 * 8192**3 / product_ms)

    def floor(self, config: ModelConfig, batch: Batch) -> float:
        """The least seconds that a step could take."""
        firsts, sizes, _ = batch.spans.T
        head, contexts = config.vocabulary * config.hidden, batch.positions[firsts] + sizes
        moved = 2 * (config.layer_parameters + head + config.cached_values_per_token * int(contexts.sum()))
        attention = 2 * config.layers * config.heads * config.head_size * int((batch.positions + 1).sum())
        operations = 2 * (config.layer_parameters * len(batch.tokens) + head * len(batch.picks) + attention)
        return max(moved / self.bytes_per_second, operations / self.operations_per_second)


class RecordingBackend(TritonBackend):
    def __init__(self, model: Model, capacity: Capacity) -> None:
        super().__init__(model, capacity)
        self.batches: list[Batch] = []

    def forward(self, batch: Batch) -> None:
        self.batches.append(batch)
        super().forward(batch)


class Bench:
    def __init__(self, backend: RecordingBackend, limits: Limits) -> None:
        self._backend, self._limits, self._config = backend, limits, backend.model.config
        loaded = engine_info(backend, self._config.vocabulary, stop_tokens=())
        self._engine = Engine(backend, loaded, Grammars(Path(), loaded))
        self._ids, self._random = itertools.count(), np.random.default_rng(0)

    def rows(self, context: int = CONTEXT, batches: tuple[int, ...] = (1, 32, 256), prompts: int = 32) -> Iterator[str]:
        for batch in batches:
            texts = self._prompts([context - DECODE_STEPS // 2] * batch)
            self._run([(text, 1) for text in texts])  # Caches them, so that the replies run in step.
            yield self._row(f"Decoding, batch {batch}", [([*text, 0], DECODE_STEPS) for text in texts])
        yield self._row("Prefill", [(prompt, 1) for prompt in self._prompts([context] * prompts)])
        lengths = random.Random(0).choices(range(context // 10, context), k=2 * batches[-1])
        yield self._row("Mixed", list(zip(self._prompts(lengths[::2]), lengths[1::2], strict=True)))

    def _prompts(self, lengths: list[int]) -> list[list[int]]:
        return [self._random.integers(self._config.vocabulary, size=length).tolist() for length in lengths]

    def _run(self, work: list[tuple[list[int], int]]) -> float:
        """Wall seconds, the host's work included."""
        self._backend.batches = []
        for id, (prompt, count) in zip(self._ids, work, strict=False):
            self._engine.add(
                self._engine.prepare(id, EngineRequest("", prompt, count, seed=id, temperature=0.6, top_p=0.9))
            )
        start = perf_counter()
        while self._engine.busy:
            self._engine.step()
        return perf_counter() - start

    def _row(self, name: str, work: list[tuple[list[int], int]]) -> str:
        seconds, batches = self._run(work), self._backend.batches
        floor = sum(self._limits.floor(self._config, batch) for batch in batches)
        tokens = sum(len(batch.tokens) for batch in batches)
        return f"| {name} | {1e3 * seconds / len(batches):.2f} | {tokens / seconds:.0f} | {floor / seconds:.0%} |"


def report(shape: str, limits: Limits) -> None:
    model, start = random_model(SHAPES[shape], "cuda"), perf_counter()
    backend = RecordingBackend(model, gpu_capacity(model.config, EngineOptions(""), torch.cuda.mem_get_info()[0]))
    self_check(backend, model)
    print(f"\n{shape}: compiled, recorded and checked in {perf_counter() - start:.1f} s\n")
    print("| Work | ms a step | Tokens computed a second | Floor / time |\n|---|---|---|---|")
    for row in Bench(backend, limits).rows():
        print(row, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["8B"], help=" or ".join(SHAPES))
    shapes, limits = parser.parse_args().shapes, Limits.measure()
    terabytes, teraflops = limits.bytes_per_second / 1e12, limits.operations_per_second / 1e12
    print(f"{torch.cuda.get_device_name()}: {terabytes:.2f} TB/s, {teraflops:.0f} TFLOP/s in bfloat16")
    for shape in shapes:
        gc.collect()
        torch.cuda.empty_cache()
        report(shape, limits)


if __name__ == "__main__":
    main()
