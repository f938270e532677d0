"""Stop strings, wherever the tokens cut them."""

from collections.abc import Sequence


class StopStrings:
    def __init__(self, strings: Sequence[str]) -> None:
        self._strings = strings
        self._first_characters = {string[0] for string in strings}
        self._held = ""
        self.found: str | None = None

    def feed(self, text: str) -> str:
        """The text that is surely before any stop string. Of several, the first to be complete wins."""
        text = self._held + text
        hits = [(start + len(string), start, string) for string in self._strings if (start := text.find(string)) >= 0]
        if hits:
            _, start, self.found = min(hits)
            self._held = ""
            return text[:start]
        safe = next((start for start in range(len(text)) if self._may_begin_at(text, start)), len(text))
        self._held = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held

    def _may_begin_at(self, text: str, start: int) -> bool:
        return text[start] in self._first_characters and any(each.startswith(text[start:]) for each in self._strings)
