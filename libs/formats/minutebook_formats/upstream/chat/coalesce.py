"""Makes one chunk of neighbours that hold plain text alone, so that a worker that is behind does less for each."""

from collections.abc import Iterable, Iterator

from minutebook_events.base import JsonObject


def coalesce_chunks(chunks: Iterable[JsonObject]) -> Iterator[JsonObject]:
    first: JsonObject = {}
    texts: list[str] = []
    try:
        for chunk in chunks:
            if (text := _plain_text(chunk)) is not None:
                first = first if texts else chunk
                texts.append(text)
                continue
            yield from _as_one(first, texts)
            texts = []
            yield chunk
    except Exception:
        yield from _as_one(first, texts)  # What came before a broken chunk still counts.
        raise
    yield from _as_one(first, texts)


def _as_one(first: JsonObject, texts: list[str]) -> Iterator[JsonObject]:
    if texts:
        yield first | {"choices": [{"delta": {"content": "".join(texts)}}]}


def _plain_text(chunk: JsonObject) -> str | None:
    try:
        (choice,) = chunk["choices"]
        text = (delta := choice["delta"])["content"]
    except (LookupError, TypeError, ValueError):
        return None
    if type(text) is not str or choice.get("finish_reason") or choice.get("logprobs") or choice.get("usage"):
        return None
    has_more = len(delta) > 1 and any(value for name, value in delta.items() if name != "content")
    return None if has_more or chunk.get("usage") or chunk.get("error") or "x_groq" in chunk else text
