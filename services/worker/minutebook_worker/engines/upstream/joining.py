"""Makes one chunk of neighbours that hold plain text alone, so that a worker that is behind does less for each."""

from collections.abc import Iterable, Iterator

from minutebook_events.base import JsonObject


def joined(chunks: Iterable[JsonObject]) -> Iterator[JsonObject]:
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
    match chunk:
        case {"choices": [{"delta": {"content": str(text), **rest}} as choice]}:
            more = (
                *rest.values(),
                choice.get("finish_reason"),
                choice.get("logprobs"),
                chunk.get("usage"),
                chunk.get("error"),
            )
            return None if any(more) else text
    return None
