"""A server that cuts text by UTF-16 units can send half of an emoji in each of two chunks."""

from minutebook_events.json_text import repair_surrogates


class SurrogateJoiner:
    def __init__(self) -> None:
        self._half = ""

    def feed(self, piece: str | None) -> str:
        text, self._half = self._half + (piece or ""), ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        return repair_surrogates(text)

    def finish(self) -> str:
        half, self._half = self._half, ""
        return repair_surrogates(half)
