"""The longest silence that a client hears after each fault, and how soon a cancel frees the model.

python -m benchmarks.faults.recovery
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise

from tests.support.api import said, take_until
from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers
from tests.support.upstream import Upstream, script

ROUNDS = 5
SMOL = {"checkpoint": "HuggingFaceTB/SmolLM2-135M-Instruct", "threads": 1}


def silence(stack: Deployment, model: str, fault: str) -> float:
    prompt = script(words=2000, pace=0.02) if model == "upstream" else "Tell me a story."
    sent = stack.api.send(prompt, model=model, options={"ignore_eos": True, "max_tokens": 4000})
    with stack.api.events(sent["chat_id"], sent["cursor"]) as stream:
        take_until(stream, lambda seen: len(said(seen)) > 200)
        worker, heard, taken_over = stack.holder(sent), [time.monotonic()], False
        getattr(worker, fault)()
        for frame in stream:
            taken_over |= frame.event == "CompletionClaimed"
            if frame.event == "TextDelta":
                heard.append(time.monotonic())
                if taken_over:
                    break
    stack.api.cancel(sent)
    worker.crash()
    stack.add("worker", "--model", model)
    return max(later - earlier for earlier, later in pairwise(heard))


def cancel(stack: Deployment, upstream: Upstream) -> float:
    prompt = script(words=2000, pace=0.02)
    sent = stack.api.send(prompt, model="upstream")
    with stack.api.events(sent["chat_id"], sent["cursor"]) as stream:
        take_until(stream, said)
    began = time.monotonic()
    stack.api.cancel(sent)
    while upstream.connections(prompt):
        time.sleep(0.001)
    return time.monotonic() - began


def report(what: str, measure: Callable[[], float]) -> None:
    times = [measure() * 1000 for _ in range(ROUNDS)]
    print(f"{what:<22} median {statistics.median(times):5.0f} ms, longest {max(times):5.0f} ms", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Upstream() as upstream, fresh_servers() as servers:
        models = {"upstream": {"upstream": upstream.url, "can_continue": True}, "local": SMOL}
        with Deployment(servers, folder, models) as stack:
            stack.start(workers=0)
            stack.wait_for(*(stack.spawn("worker", "--model", model) for model in [*models] * 2))
            report("cancel", partial(cancel, stack, upstream))
            for model in models:
                for fault in ("crash", "pause", "terminate"):
                    report(f"{model}, {fault}", partial(silence, stack, model, fault))


if __name__ == "__main__":
    main()
