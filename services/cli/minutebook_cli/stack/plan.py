"""Which workers to run, and on what."""

from minutebook_cli.stack.gpus import count_gpus
from minutebook_cli.stack.service import ServiceProgram
from minutebook_engine.host import usable_cores
from minutebook_settings import LocalModel, Settings

_UPSTREAM_PROCESSES = 3
"""Upstream workers are mostly idle, so a server that lists fifty models does not get fifty processes."""


def workers_on_this_host(settings: Settings, copies: int) -> list[ServiceProgram]:
    has_local = copies and any(isinstance(model, LocalModel) for model in settings.models.values())
    return plan_workers(settings, copies, gpus=count_gpus() if has_local else 0, cores=usable_cores())


def plan_workers(settings: Settings, copies: int, *, gpus: int, cores: int) -> list[ServiceProgram]:
    """Plans `copies` workers for each model."""
    local = {name: model for name, model in settings.models.items() if isinstance(model, LocalModel)}
    upstream = [name for name in settings.models if name not in local]
    groups = [tuple(upstream[first::_UPSTREAM_PROCESSES]) for first in range(min(len(upstream), _UPSTREAM_PROCESSES))]
    relays = [ServiceProgram("worker", settings.data, models=group) for group in groups * copies]
    placed = _place([(name, model) for name, model in local.items() for _ in range(copies)], gpus, cores)
    return [ServiceProgram("worker", settings.data, flags, (name,)) for name, flags in placed] + relays


def _place(workers: list[tuple[str, LocalModel]], gpus: int, cores: int) -> list[tuple[str, tuple[str, ...]]]:
    """Gives each worker the least used GPU, or an equal share of the cores, unless its model's table has chosen."""
    on_cpu = [model for _, model in workers if model.device == "cpu" or not (gpus or model.device)]
    pinned = [model.device for _, model in workers if model.device not in (None, "cpu", "cuda")]
    load = {device: pinned.count(device) for device in (f"cuda:{index}" for index in range(gpus))}

    def flags(model: LocalModel) -> tuple[str, ...]:
        if model in on_cpu:
            # An embedding model or a reranker works in short bursts, so it takes no cores from the chat models.
            sharing = sum(each.task == "chat" or model.task != "chat" for each in on_cpu)
            return () if model.threads or sharing == 1 else (f"--threads={max(1, cores // sharing)}",)
        if model.device in pinned or gpus < 2:
            return ()
        device = min(load, key=load.__getitem__)
        load[device] += 1
        return (f"--device={device}",)

    return [(name, flags(model)) for name, model in workers]
