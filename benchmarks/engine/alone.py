"""Our engine without the stack: its real process, with scheduling, sampling and the pipe all counted."""

import asyncio
import random
from time import perf_counter

from benchmarks.engine.workload import NEW_TOKENS, PROMPT_TOKENS, Timing
from minutebook_engine.client import EngineProcess
from minutebook_engine.messages import EngineRequest, Token

CHAT_TOKENS, FOLLOW_UP_TOKENS = 2000, 30


class Alone:
    def __init__(self, engine: EngineProcess) -> None:
        self._engine = engine
        self._random = random.Random(0)

    async def time(self, batch: int) -> Timing:
        """Decoding starts from the cached prompts, so that all replies run in step, as the peer's do."""
        prompts = [self._tokens(PROMPT_TOKENS) for _ in range(batch)]
        prefill, firsts = await self._generate(prompts, 1)
        texts = [[*prompt, first.id] for prompt, [first] in zip(prompts, firsts, strict=True)]
        decode, replies = await self._generate(texts, NEW_TOKENS)
        assert all(first.cached_tokens == 0 for [first] in firsts)
        assert all((len(reply), reply[0].cached_tokens) == (NEW_TOKENS, PROMPT_TOKENS) for reply in replies)
        return Timing(batch, prefill, decode)

    async def time_follow_up(self) -> tuple[float, float]:
        """Seconds to the first token of a chat's last turn: when the chat is new to the engine, and when it is not."""
        history = self._tokens(CHAT_TOKENS - FOLLOW_UP_TOKENS)
        cold, _ = await self._generate([history + self._tokens(FOLLOW_UP_TOKENS)], 1)
        warm, _ = await self._generate([history + self._tokens(FOLLOW_UP_TOKENS)], 1)
        return cold, warm

    def _tokens(self, count: int) -> list[int]:
        return self._random.choices(range(self._engine.loaded.vocabulary_size), k=count)

    async def _generate(self, prompts: list[list[int]], count: int) -> tuple[float, list[list[Token]]]:
        async def reply(prompt: list[int]) -> list[Token]:
            request = EngineRequest("benchmark", prompt, count, temperature=0, ignore_eos=True)
            return [token async for tokens in self._engine.generate(request) for token in tokens]

        start = perf_counter()
        replies = await asyncio.gather(*map(reply, prompts))
        return perf_counter() - start, replies
