"""Runs real steps on torch's `meta` device, which has shapes but no values, and compiles each kernel launch for a GPU.

Reading a value back raises there, so a step that gets through never waits for the device. This needs a process of its
own, without Triton's interpreter.
"""

import json
import sys
from dataclasses import replace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from benchmarks.engine.random_model import SHAPES, random_model
from minutebook_engine.backends.cuda.backend import TritonBackend
from minutebook_engine.scheduling.batch import Batch
from minutebook_engine.scheduling.capacity import Capacity
from tests.engine.support import engine_on, greedy, prompt

HOPPER = GPUTarget("cuda", 90, 32)


class Launches(dict):
    """Stands in for Triton's launcher, and keeps each distinct launch as the compiler's input."""

    def record(self, kernel, *arguments, grid, warmup, **named):
        options = {name: named.pop(name) for name in ("num_warps", "num_stages") if name in named}
        values = dict(zip(kernel.arg_names, arguments, strict=False)) | named
        constants = {p.name: values[p.name] for p in kernel.params if p.is_constexpr or values[p.name] is None}
        types = {name: "constexpr" if name in constants else mangle_type(values[name]) for name in kernel.arg_names}
        aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types.values()) if kind.startswith("*")}
        self[repr((kernel.__name__, types, constants))] = ASTSource(kernel, types, constants, aligned), options


def run_steps(config):
    """A prefill, a decode of one, a mixed step and a wide decode."""
    backend = TritonBackend(random_model(config, "meta"), Capacity(64, 256, 128, 512))
    engine = engine_on(backend)
    for arrivals in ([0], [], range(1, 64), []):
        for id in arrivals:
            engine.add(engine.prepare(id, greedy(prompt(5), logprobs=2, presence_penalty=1)))
        chunks = engine.scheduler.plan()
        backend.forward(Batch.of(chunks))
        backend.sample(dict(enumerate(engine.scheduler.commit(chunks))))


def shared_memory_by_kernel():
    launches, needs = Launches(), {}
    JITFunction.run = lambda kernel, *arguments, **named: launches.record(kernel, *arguments, **named)
    copy = torch.Tensor.copy_
    # A copy to the host that nobody waits for is no sync, but `meta` has nothing to copy.
    torch.Tensor.copy_ = lambda to, x, non_blocking=False: to if x.is_meta and non_blocking else copy(to, x)
    run_steps(replace(SHAPES["8B"], layers=1))
    run_steps(replace(SHAPES["8B"], layers=1, qk_norm=True))
    for source, options in launches.values():
        compiled = triton.compile(source, target=HOPPER, options=options)
        assert compiled.asm["cubin"]
        needs[source.name] = max(needs.get(source.name, 0), compiled.metadata.shared)
    return needs


if __name__ == "__main__":
    json.dump(shared_memory_by_kernel(), sys.stdout)
