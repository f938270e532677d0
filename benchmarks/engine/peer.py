"""llama.cpp, through its own `llama-batched-bench`, which samples nothing and serves nobody."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path

from benchmarks.engine.workload import NEW_TOKENS, PROMPT_TOKENS, Timing


@dataclass(frozen=True)
class Peer:
    program: Path
    model: Path
    threads: int
    flags: list[str]

    async def time(self, batch: int) -> Timing:
        context = batch * (PROMPT_TOKENS + NEW_TOKENS)
        settings = {"-t": self.threads, "-c": context, "-npp": PROMPT_TOKENS, "-ntg": NEW_TOKENS, "-npl": batch}
        process = await asyncio.create_subprocess_exec(
            *(str(self.program), "-m", str(self.model), "--output-format", "jsonl", *self.flags),
            *(str(word) for setting in settings.items() for word in setting),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        output, errors = await process.communicate()
        if process.returncode:
            raise SystemExit(f"{self.program} failed:\n{errors.decode()[-2000:]}")
        result = json.loads(output)
        return Timing(batch, result["t_pp"], result["t_tg"])
