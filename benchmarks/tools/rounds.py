"""What a round of tool calls adds to a reply, with a model that takes no time: python -m benchmarks.tools.rounds"""

import argparse
import statistics
import time

from tests.support.deployment import scripted_deployment
from tests.support.upstream import script
from tests.tools.scripts import call, calling


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=30)
    repeats = parser.parse_args().repeats
    with scripted_deployment() as stack:
        api = stack.start(tools=1).api
        for calls in (0, 1, 8, 64):
            median = statistics.median(seconds_for(api, calls) for _ in range(repeats))
            print(f"{calls:2} calls: {median * 1000:5.0f} ms for the whole request", flush=True)


def seconds_for(api, calls: int) -> float:
    prompt = calling(*[call("calculator", expression="6*7")] * calls) if calls else script(words=1)
    began = time.perf_counter()
    api.complete(prompt, tool_ids=["calculator"]).raise_for_status()
    return time.perf_counter() - began


if __name__ == "__main__":
    main()
