"""Imports a large export: the time, the peak memory, and how long another user's list takes meanwhile.

python -m benchmarks.library.importing [--megabytes 1000] [--chatgpt]

The export is Open WebUI's, or else a zip of ChatGPT's in which nine tenths are pictures of 5 MB.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import psutil

from benchmarks.library.corpus import sentence, stack
from tests.library.exports import PNG, chatgpt, node, picture
from tests.support.deployment import ADMIN_KEY, Deployment


@cache
def text(seed: int, words: int) -> str:
    """Texts recur, or writing the file would take as long as importing it."""
    return sentence(random.Random(seed), words)


def record(chance: random.Random, count: int) -> dict[str, Any]:
    """As the web page saves a chat: every message is in the tree, and again in the list."""
    ids = [str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(count + 1)]
    messages = [
        {
            "id": ids[n],
            "parentId": ids[n - 1] if n else None,
            "childrenIds": ids[n + 1 : min(n + 2, count)],
            "role": "assistant" if n % 2 else "user",
            "content": text(chance.randrange(5000), 300 if n % 2 else 30),
            "timestamp": 1_700_000_000 + n,
        }
        for n in range(count)
    ]
    history = {"currentId": ids[count - 1], "messages": {message["id"]: message for message in messages}}
    document = {"title": sentence(chance, 4), "models": ["m"], "history": history, "messages": messages}
    return {"id": ids[-1], "chat": document, "created_at": 1_700_000_000, "updated_at": 1_700_000_000 + count}


def write_export(file: Path, megabytes: int) -> None:
    chance = random.Random(0)
    with file.open("w") as out:
        while out.tell() < megabytes * 10**6:
            out.write(("," if out.tell() else "[") + json.dumps(record(chance, chance.randint(2, 30))))
        out.write("]")


def write_zip(file: Path, megabytes: int) -> None:
    chance = random.Random(0)
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        for part in range(max(megabytes * 9 // 50, 1)):
            archive.writestr(f"file-{part}x.dat", PNG + chance.randbytes(5 * 10**6), ZIP_STORED)
            chats = []
            for index in range(20):
                nodes = [node("0", "root", "user", "Hello" if index else picture(f"file-service://file-{part}x"))]
                for n in range(1, chance.randint(2, 30)):
                    words = text(chance.randrange(5000), 300 if n % 2 else 30)
                    nodes.append(node(str(n), str(n - 1), "assistant" if n % 2 else "user", words))
                chats.append(chatgpt(*nodes, id=f"{part} {index}"))
            archive.writestr(f"conversations-{part:03}.json", json.dumps(chats))


def run_import(deployment: Deployment, file: Path) -> None:
    bystander, began = deployment.api.as_user("bystander"), time.perf_counter()
    command = [sys.executable, "-m", "minutebook_cli", "import", file, "--url", deployment.api.url]
    running = subprocess.Popen(command, env=os.environ | {"MINUTEBOOK_API_KEY": ADMIN_KEY, "NO_PROXY": "*"})
    pids = {"command": running.pid, "gateway": deployment.gateway.pid, "projector": deployment.projector.pid}
    peaks, waits = dict.fromkeys(pids, 0), list[float]()
    while running.poll() is None:
        for name, pid in pids.items():
            with suppress(psutil.Error):
                peaks[name] = max(peaks[name], psutil.Process(pid).memory_info().rss)
        asked = time.perf_counter()
        bystander.get("/chats")
        waits.append(time.perf_counter() - asked)
        time.sleep(0.2)
    print(
        f"{time.perf_counter() - began:.0f} s;", ", ".join(f"{name} {rss / 1e6:.0f} MB" for name, rss in peaks.items())
    )
    print(f"another user's list meanwhile: {sorted(waits)[int(0.95 * (len(waits) - 1))] * 1000:.0f} ms at p95")


def main(megabytes: int, chatgpt: bool) -> None:
    with stack() as deployment:
        (write_zip if chatgpt else write_export)(file := deployment.folder / "export", megabytes)
        for _ in ("first", "again"):
            run_import(deployment, file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--chatgpt", action="store_true")
    main(**vars(parser.parse_args()))
