"""The fields of an answer's message that its provider wants back, put together from their fragments."""

from minutebook_events.base import JsonObject
from minutebook_events.json_text import repair_surrogates

_GROWING = {"reasoning.text": "text", "reasoning.summary": "summary"}


class MessageFields:
    def __init__(self) -> None:
        self._extra_content: JsonObject = {}
        self._details: list[tuple[JsonObject, list[str]]] = []

    def feed(self, delta: JsonObject) -> None:
        self._extra_content |= delta.get("extra_content") or {}
        for fragment in delta.get("reasoning_details") or ():
            grows = _GROWING.get(fragment.get("type"))
            if not (grows and self._continues_last(fragment)):
                self._details.append((dict(fragment), []))
            detail, texts = self._details[-1]
            detail |= {name: value for name, value in fragment.items() if value}
            texts += [fragment[grows]] if grows and fragment.get(grows) else []

    def whole(self) -> JsonObject:
        details = [
            detail | {_GROWING[detail["type"]]: repair_surrogates("".join(texts))} if texts else detail
            for detail, texts in self._details
        ]
        fields = {"reasoning_details": details, "extra_content": self._extra_content}
        return {name: value for name, value in fields.items() if value}

    def _continues_last(self, fragment: JsonObject) -> bool:
        """A signature closes its block."""
        last = self._details[-1][0] if self._details else {}
        return not last.get("signature") and all(last.get(name) == fragment.get(name) for name in ("type", "index"))
