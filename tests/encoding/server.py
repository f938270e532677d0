"""A scripted embeddings and rerank server. A model's name there is the provider whose rules it keeps."""

import asyncio
import struct
from base64 import b64encode
from zlib import crc32

from aiohttp import web

from tests.support.loopback import LoopbackServer

WIDTH = 256
MOST_WORDS = 50

_FIELDS = {"model", "input", "dimensions", "encoding_format", "user"}
_BATCH_SIZES = {"openai": 2048, "gemini": 100, "vllm": 2048}


def vector_of(given, dimensions=WIDTH):
    """Whole numbers, which float32 holds exactly."""
    return [float(crc32(str(given).encode()) % 2**20 + index) for index in range(dimensions)]


def _error(message, status=400):
    return web.json_response({"error": {"message": message}}, status=status)


class EncodingServer(LoopbackServer):
    """An input of `hold` waits until `is_holding` is cleared, and one of `short` is left out of the answer."""

    prefix = "/v1"

    def __init__(self):
        self.requests, self.is_holding = [], True

    def routes(self):
        paths = {"/v1/embeddings": self._embed, "/api/embed": self._embed_as_ollama, "/v1/rerank": self._rerank}
        return [web.post(path, handler) for path, handler in paths.items()]

    async def _embed(self, request):
        self.requests.append(body := await request.json())
        model, inputs = body["model"], body["input"]
        if unknown := body.keys() - _FIELDS - ({"truncate_prompt_tokens"} if model == "vllm" else set()):
            return _error(f"Unrecognized request argument supplied: {unknown}")
        if len(inputs) > _BATCH_SIZES[model]:
            return _error(f"at most {_BATCH_SIZES[model]} requests can be in one batch")
        if model != "gemini" and "truncate_prompt_tokens" not in body and max(map(_tokens, inputs)) > MOST_WORDS:
            return _error(f"This model's maximum context length is {MOST_WORDS} tokens.")
        while "hold" in inputs and self.is_holding:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        dimensions = WIDTH if model == "gemini" else body.get("dimensions", WIDTH)
        vectors = [vector_of(each, dimensions) for each in inputs if each != "short"]
        if body.get("encoding_format") == "base64":
            vectors = [b64encode(struct.pack(f"<{dimensions}f", *vector)).decode() for vector in vectors]
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)][::-1]
        answer = {"model": f"{model}-v2", "data": data, "usage": {"prompt_tokens": sum(map(_tokens, inputs))}}
        return web.json_response(answer, headers={"x-request-id": "req_7"})

    async def _embed_as_ollama(self, request):
        self.requests.append(body := await request.json())
        if body.get("truncate") is False and max(map(_tokens, body["input"])) > MOST_WORDS:
            return web.json_response({"error": "the input length exceeds the context length"}, status=400)
        return web.json_response({"embeddings": list(map(vector_of, body["input"])), "prompt_eval_count": 3})

    async def _rerank(self, request):
        self.requests.append(body := await request.json())
        scores = [text.count(body["query"]) / 10 for text in body["documents"]]
        results = [{"index": index, "relevance_score": score} for index, score in enumerate(scores)]
        results.sort(key=lambda each: -each["relevance_score"])
        return web.json_response({"results": results[: body.get("top_n")], "usage": {"total_tokens": 9}})


def _tokens(given):
    return len(given.split() if isinstance(given, str) else given)
