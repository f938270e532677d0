"""Keeps credentials out of whatever a server says back."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

_SHORTEST = 4


class SecretRedactor:
    """Redacts secrets from responses. Servers often quote a key that they reject, and some echo every header."""

    def __init__(self, values: Iterable[str | None], mask: str = "[hidden]") -> None:
        self._mask = mask
        bare = {re.sub("(?i)^(bearer|basic|token) +", "", value) for value in values if value}
        spellings = {form for value in bare if len(value) >= _SHORTEST for form in _spellings(value)}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def redact(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, self._mask)
        return text


def _spellings(value: str) -> set[str]:
    in_json = json.dumps(value)[1:-1]
    return {value, in_json, in_json.replace("/", "\\/"), quote(value, safe="")}
