"""Turns the operator's options and the device's memory into a capacity."""

from minutebook_engine.checkpoint.config import ModelConfig
from minutebook_engine.host import available_memory
from minutebook_engine.messages import EngineError, EngineOptions
from minutebook_engine.scheduling.capacity import PAGE, Capacity, pages_for

MB = 2**20
_CPU_SLOTS = 32
_CPU_PREFILL_WORK = 14e9
"""Multiplications for prompts in one step: a fraction of a second, which is how long running streams pause."""


def cpu_capacity(config: ModelConfig, options: EngineOptions, token_bytes: int) -> Capacity:
    """Sizes the cache on a CPU.

    Pages take memory only once used, so workers cannot see each other's caches: each keeps to a small share.
    """
    available = available_memory()
    one_context = pages_for(_context_length(config, options)) * PAGE * token_bytes
    memory = max(available // 8, min(one_context, available // 3))
    budget = min(256, max(32, int(_CPU_PREFILL_WORK / config.layer_parameters) // PAGE * PAGE))
    return _fit(config, options, token_bytes, memory, options.slots or _CPU_SLOTS, budget)


def gpu_capacity(config: ModelConfig, options: EngineOptions, free_memory: int) -> Capacity:
    """A worker has its GPU to itself, and fills what the weights and a step leave."""
    slots = options.slots or (256 if free_memory > 8192 * MB else 64)
    budget = 4096 if free_memory > 8192 * MB else 1024
    activations = (slots + budget) * 2 * (3 * config.mlp + 8 * config.hidden)
    sampler = slots * config.vocabulary * 20
    memory = int(0.9 * free_memory) - 3 * activations - sampler - 256 * MB
    return _fit(config, options, 2 * config.cached_values_per_token, memory, slots, budget)


def _fit(
    config: ModelConfig, options: EngineOptions, token_bytes: int, memory: int, slots: int, prefill_budget: int
) -> Capacity:
    """Fits the capacity to memory. The longest sequence fits the cache alone, so preemption always lets it go on."""
    context, page_bytes = _context_length(config, options), token_bytes * PAGE
    if options.cache_mb:
        pages = options.cache_mb * MB // page_bytes
    else:
        pages = min(memory // page_bytes, max(slots, _CPU_SLOTS) * pages_for(context))
    needed = pages_for(options.context_length or PAGE)
    if pages < needed:
        raise EngineError(
            f"A context of {options.context_length or PAGE} tokens needs a KV cache of {-(-needed * page_bytes // MB)} "
            f"MB, and there is room for {max(0, pages) * page_bytes // MB} MB. Raise cache_mb or lower context_length."
        )
    return Capacity(slots, pages, min(context, pages * PAGE), prefill_budget)


def _context_length(config: ModelConfig, options: EngineOptions) -> int:
    if (options.context_length or 0) > config.context_length:
        raise EngineError(f"context_length is {options.context_length}, but the model allows {config.context_length}.")
    return options.context_length or config.context_length
