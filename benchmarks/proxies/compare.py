"""One scripted upstream, reached directly, through LiteLLM's proxy and through minutebook, in turns in one run.

python -m benchmarks.proxies.compare
"""

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

import uvloop

from benchmarks.proxies import load, targets

WORKLOADS = (
    ("First token, ms", load.first_token_ms, "LiteLLM", "at most 0.33"),
    ("32 clients, replies/s", load.replies_per_second, "LiteLLM", "at least 10"),
    ("200 streams, tokens/s", load.tokens_per_second, "direct", "at least 0.8"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--litellm", type=Path, help="its program; without this, it is installed in the cache folder")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        direct = stack.enter_context(targets.upstream(folder))
        peer = stack.enter_context(targets.litellm(folder, direct, arguments.litellm))
        ours, _ = stack.enter_context(targets.minutebook(folder, direct))
        everyone = direct, peer, ours
        for target in everyone:
            uvloop.run(load.replies_per_second(target, seconds=2))  # To warm up.
        for title, workload, against, goal in WORKLOADS:
            rounds = [{each.name: uvloop.run(workload(each)) for each in everyone} for _ in range(arguments.rounds)]
            medians = {each.name: statistics.median(round[each.name] for round in rounds) for each in everyone}
            figures = ", ".join(f"{name} {figure:,.1f}" for name, figure in medians.items())
            ratios = " ".join(f"{round[ours.name] / round[against]:.2f}" for round in rounds)
            print(f"{title}: {figures}. Ratios to {against}: {ratios} (goal: {goal})", flush=True)


if __name__ == "__main__":
    main()
