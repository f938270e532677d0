"""Constrained output, through llguidance. It is imported on first use: a bare GPU host does not have it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from minutebook_engine.messages import EngineInfo, RequestError

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer

MAX_LENGTH = 2**20
STACK_BYTES = 2**30
"""llguidance recurses along a chain of rules, and an overflow would end every reply. This holds the longest chain that
fits in `MAX_LENGTH` characters, and takes memory only as far as it is used."""


class Grammar:
    """One reply's place in its grammar. `mask` has a bit for each token, set if it may come next."""

    def __init__(self, matcher: "LLMatcher") -> None:
        self._matcher = matcher
        self.mask = np.frombuffer(matcher.compute_bitmask(), np.int32)

    def advance(self, token: int) -> RequestError | None:
        self._matcher.consume_token(token)
        self.mask = np.frombuffer(self._matcher.compute_bitmask(), np.int32)
        return self.error

    @property
    def error(self) -> RequestError | None:
        reason = self._matcher.get_error().strip()[:500]
        return RequestError(f"The grammar cannot be enforced: {reason}") if reason else None


class Grammars:
    def __init__(self, folder: Path, loaded: EngineInfo) -> None:
        self._folder, self._loaded = folder, loaded

    def compile(self, text: str, generated: list[int]) -> Grammar:
        from llguidance import LLMatcher, LLParserLimits

        if len(text) > MAX_LENGTH:
            raise RequestError(f"The grammar has {len(text)} characters, and may have {MAX_LENGTH}.")
        try:
            matcher = LLMatcher(self._tokenizer, text, log_level=0, limits=LLParserLimits(verbose_errors=False))
        except ValueError as error:
            raise RequestError(f"The grammar cannot be read: {error}") from None
        matcher.consume_tokens(generated)
        grammar = Grammar(matcher)
        if grammar.error:
            raise grammar.error
        return grammar

    @cached_property
    def _tokenizer(self) -> "LLTokenizer":
        from llguidance import LLTokenizer

        try:
            text = (self._folder / "tokenizer.json").read_text(encoding="utf-8")
            stop_tokens = list(self._loaded.stop_tokens) or None
            return LLTokenizer(text, n_vocab=self._loaded.vocabulary_size, eos_token=stop_tokens)
        except (OSError, ValueError):
            raise RequestError("This model cannot follow a grammar: it has no usable tokenizer.json.") from None
