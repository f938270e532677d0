"""The events of a message or of reasoning that a Responses upstream wrote, which may have several pieces."""

from collections import Counter
from collections.abc import Iterator

from minutebook_events.base import JsonObject
from minutebook_formats.upstream.responses.items import text_key
from minutebook_gateway.doors.responses.item_events import ItemEvents

_FIELDS = ("summary", "content")
_TEXT_EVENTS = {"summary_text": "reasoning_summary_text", "reasoning_text": "reasoning_text", "refusal": "refusal"}


class PiecewiseItem:
    def __init__(self, events: ItemEvents, index: int, begun: JsonObject) -> None:
        self._events, self._index, self._begun = events, index, begun
        self._counts: Counter[str] = Counter()
        self._piece: JsonObject | None = None
        self._texts: list[str] = []

    def added(self) -> JsonObject:
        begun: JsonObject = {name: [] if name in _FIELDS else value for name, value in self._begun.items()}
        status = {"status": "in_progress"} if "status" in begun else {}
        return self._events.event("output_item.added", output_index=self._index, item=begun | status)

    def next_piece(self, kind: str) -> Iterator[JsonObject]:
        yield from self._close_piece({})
        beside: JsonObject = {"annotations": [], "logprobs": []} if kind == "output_text" else {}
        self._piece, self._texts = {"type": kind, text_key({"type": kind}): "", **beside}, []
        self._counts[_field_of(kind)] += 1
        yield self._event("added", part=self._piece)

    def grown(self, text: str, logprobs: list[JsonObject]) -> Iterator[JsonObject]:
        if self._piece and text:
            self._texts.append(text)
            yield self._event("delta", delta=text, **({"logprobs": logprobs} if "logprobs" in self._piece else {}))

    def done(self, item: JsonObject) -> Iterator[JsonObject]:
        """Also gives whatever was not streamed, which is all of it when a replay is rebuilt from the output."""
        if self._piece:
            field = _field_of(self._piece["type"])
            final = (item.get(field) or ())[self._counts[field] - 1 :]
            yield from self._close_piece(final[0] if final else {})
        for field in _FIELDS:
            for piece in (item.get(field) or ())[self._counts[field] :]:
                yield from self.next_piece(piece.get("type") or "output_text")
                yield from self.grown(piece.get(text_key(piece)) or "", piece.get("logprobs") or [])
                yield from self._close_piece(piece)
        yield self._events.event("output_item.done", output_index=self._index, item=item)

    def _close_piece(self, final: JsonObject) -> Iterator[JsonObject]:
        if self._piece is None:
            return
        key = text_key(self._piece)
        piece = self._piece | {key: "".join(self._texts)} | (final if final.get("type") == self._piece["type"] else {})
        for number, note in enumerate(piece.get("annotations") or ()):
            yield self._event("annotation.added", annotation_index=number, annotation=note)
        yield self._event("done", **{name: piece[name] for name in (key, "logprobs") if name in piece})
        yield self._event("done", part=piece)
        self._piece = None

    def _event(self, step: str, **fields: object) -> JsonObject:
        assert self._piece is not None
        field = _field_of(kind := self._piece["type"])
        of_part = "reasoning_summary_part" if field == "summary" else "content_part"
        name = of_part if "part" in fields else _TEXT_EVENTS.get(kind, "output_text")
        place = {"item_id": self._begun["id"], "output_index": self._index, f"{field}_index": self._counts[field] - 1}
        return self._events.event(f"{name}.{step}", **place, **fields)


def _field_of(piece_type: str) -> str:
    return "summary" if piece_type == "summary_text" else "content"
