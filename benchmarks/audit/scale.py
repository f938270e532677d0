"""Search and erase as commands: the time and the peak memory, with a tenth of the events and then with all.

python -m benchmarks.audit.scale [--events 1000000] [--erase 5000]
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import psutil

from benchmarks.library.corpus import WORDS, stack
from benchmarks.library.reads import MESSAGES, load
from tests.support.deployment import Deployment


def run(deployment: Deployment, *arguments: str) -> str:
    where = ["--config", str(deployment.folder / "minutebook.toml"), "--data", str(deployment.folder)]
    began = time.perf_counter()
    process = psutil.Popen([sys.executable, "-m", "minutebook_cli", *arguments, *where], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        time.sleep(0.05)
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
    assert process.returncode == 0
    return f"{time.perf_counter() - began:.1f} s, {peak / 1e6:.0f} MB"


def fill(deployment: Deployment, chats: range, owner: str) -> None:
    deployment.on_log(partial(load, numbers=chats, owners={"large": owner, "small": owner}))
    while deployment.api.http.get("/minutebook/chats").status_code == 503:
        pass


def main(events: int, erase: int) -> None:
    chats = events // (MESSAGES + 1)
    with stack() as deployment:
        for part in (range(chats // 10), range(chats // 10, chats)):
            fill(deployment, part, "acct_admin")
            print(f"{part.stop * (MESSAGES + 1):,} events")
            print(f"  search: {run(deployment, 'search', WORDS[5000])}")
            print(f"  erase one chat: {run(deployment, 'erase', f'chat_{part.start}', '--yes')}")
        leaver = deployment.api.post("/keys", name="leaver")["account"]
        fill(deployment, range(chats, chats + erase), leaver)
        count = deployment.api.post("/erasures", account=leaver, dry_run=True)["chats"]
        print(f"erase an account of {count:,} chats: {run(deployment, 'erase', '--account', leaver, '--yes')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--erase", type=int, default=5000, help="About how many chats the erased account has.")
    main(**vars(parser.parse_args()))
