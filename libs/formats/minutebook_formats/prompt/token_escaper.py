"""Keeps control tokens that a client spells apart from those that the template writes."""

import re
from collections.abc import Callable, Collection, Iterable
from itertools import groupby
from typing import Any

_KEYS_THAT_TEMPLATES_READ = frozenset(
    ("arguments", "content", "description", "function", "name", "parameters", "reasoning", "role", "thinking", "type")
)


class ControlTokenEscaper:
    """Breaks each control token in a client's text with `secret`, which comes out again after rendering.

    The secret is digits, so that no filter of a template changes it.
    """

    def __init__(self, control_tokens: Collection[str], secret: str) -> None:
        self.secret = secret
        self.pattern = re.compile(_any_of(control_tokens) or "(?!)")
        self._starts = re.compile(f"(?={self.pattern.pattern}).", re.DOTALL)
        self._beginnings = {token[:length] for token in control_tokens for length in range(1, len(token))}
        self._insides = {token[1:-1] for token in control_tokens}
        self._longest = max(map(len, control_tokens), default=0)

    def text(self, text: str) -> str:
        if self.pattern.search(text):
            text = self._starts.sub(lambda start: start[0] + self.secret, text)
        # What the template writes next could finish a token that the text only begins.
        end = len(text.rstrip())
        for start in range(max(end - self._longest, 0), end):
            if text[start:end] in self._beginnings:
                return text[:end] + self.secret + text[end:]
        return text

    def value(self, value: Any) -> Any:
        match value:
            case str():
                return self.text(value)
            case list() | tuple():
                return [self.value(item) for item in value]
            case dict():
                return {self._key(key): self.value(item) for key, item in value.items()}
        return value

    def unescape(self, rendered: str, control: Callable[[str], str] = str) -> str:
        """The text as the client wrote it, with `control` applied to each token that the template wrote."""
        return self.pattern.sub(lambda token: control(token[0]), rendered).replace(self.secret, "")

    def _key(self, key: str) -> str:
        # Some templates write a schema's keys as tags.
        return key + self.secret if key in self._insides and key not in _KEYS_THAT_TEMPLATES_READ else self.text(key)


def _any_of(words: Iterable[str]) -> str:
    """A pattern shaped as a tree, since a tokenizer may have a thousand control tokens. The longest match wins."""
    distinct = sorted(set(words))
    branches = [
        re.escape(first) + _any_of(word[1:] for word in group)
        for first, group in groupby(filter(None, distinct), lambda word: word[0])
    ]
    if not branches:
        return ""
    return f"(?:{'|'.join(branches)})" + ("?" if "" in distinct else "")
