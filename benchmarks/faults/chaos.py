"""The long chaos run: python -m benchmarks.faults.chaos [--seed N] [--faults N] [--replies N] [--unfenced]"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.support.chaos.run import run_chaos
from tests.support.upstream import Upstream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--replies", type=int, default=2000, help="the fewest replies to see to their end")
    parser.add_argument("--unfenced", action="store_true", help="switch fencing off, to see the checker fail")
    flags, began = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, Upstream() as upstream:
        report = run_chaos(
            Path(folder),
            upstream,
            seed=flags.seed,
            faults=flags.faults,
            replies=flags.replies,
            fenced=not flags.unfenced,
        )
        if report.faults:
            print((Path(folder) / "services.log").read_text())
    print(f"Injected in {time.monotonic() - began:.0f} s: {dict(report.injected)}")
    print(f"Replies: {dict(report.replies)}")
    print(f"Lost, doubled or stuck: {len(report.faults)}", *report.faults[:20], sep="\n  ")
    sys.exit(bool(report.faults))


if __name__ == "__main__":
    main()
