"""Turns the inputs of an embeddings or rerank call into tokens, as sentence-transformers does."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer

from minutebook_engine.encoder.config import EncoderConfig
from minutebook_events.chat.encoding_inputs import EncodingInputs, token_ids_in
from minutebook_events.embed_and_rerank import Encoding, input_too_long
from minutebook_events.errors import Refusal
from minutebook_settings import ConfigError

_CHARACTERS_PER_TOKEN = 16


class EncoderInput(NamedTuple):
    ids: list[int]
    types: list[int]
    is_cut: bool


class EncoderText:
    def __init__(self, folder: Path, config: EncoderConfig, context_length: int) -> None:
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # The library raises no narrower kind.
            raise ConfigError(f"Cannot read {folder / 'tokenizer.json'}: {error}") from None
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._config, self._context_length = config, context_length
        sample = self._tokenizer.encode("a", None if config.task == "embed" else "a")
        self._layout: list[tuple[int | None, int, int]] = []
        """Each special token as (None, id, type), and the place of each text as (its number, any id, type)."""
        for text, id, kind in zip(sample.sequence_ids, sample.ids, sample.type_ids, strict=True):
            if text is None or not self._layout or self._layout[-1][0] != text:
                self._layout.append((text, id, kind))
        self._room = context_length - sample.sequence_ids.count(None)
        if self._room < 2:
            raise ConfigError(f"A context_length of {context_length} leaves no room for an input.")

    def inputs(self, given: EncodingInputs, encoding: Encoding) -> list[EncoderInput]:
        """Raises Refusal for an input that is too long, unless it may be cut."""
        query = [] if given.query is None else [self._tokens(self._config.prefix + given.query)]
        prefix, inputs = "" if query else self._config.prefix, []
        for index, text in enumerate(given.texts):
            texts = [*query, self._given_tokens(index, text) if encoding.token_ids else self._tokens(prefix + text)]
            is_cut = sum(map(len, texts)) > self._room
            if is_cut and not encoding.truncate:
                raise input_too_long(encoding.task, index, "more", self._context_length)
            inputs.append(self._laid_out(_shortened(texts, self._room) if is_cut else texts, is_cut))
        return inputs

    def decode(self, text: str) -> str:
        return str(self._tokenizer.decode(token_ids_in(text)))

    def _tokens(self, text: str) -> list[int]:
        """Reads only enough of a very long text to fill the context twice."""
        text, size = text.lower() if self._config.lower_case else text, _CHARACTERS_PER_TOKEN * self._context_length
        while True:
            # Unlike `encode`, this lets other threads run.
            ids: list[int] = self._tokenizer.encode_batch_fast([text[:size]], add_special_tokens=False)[0].ids
            if size >= len(text) or len(ids) > 2 * self._context_length:
                return ids
            size *= 4

    def _given_tokens(self, index: int, text: str) -> list[int]:
        """Another tokenizer's ids would give a vector of nonsense. They are known by their lack of special tokens."""
        ids, place = token_ids_in(text), [each[0] for each in self._layout].index(0)
        own = ids[place : len(ids) - (len(self._layout) - place - 1)]
        if self._laid_out([own], False).ids != ids or max(ids) >= self._config.vocabulary:
            shape = ", ".join(str(id) if text is None else "..." for text, id, _ in self._layout)
            message = (
                f"input.{index} is not from this model's tokenizer, whose ids look like [{shape}] and are below "
                f"{self._config.vocabulary}. Send text. In LangChain, set check_embedding_ctx_length=False."
            )
            raise Refusal("invalid_request", message, param=f"input.{index}")
        return own

    def _laid_out(self, texts: Sequence[list[int]], is_cut: bool) -> EncoderInput:
        runs = [([id] if text is None else texts[text], kind) for text, id, kind in self._layout]
        return EncoderInput([id for ids, _ in runs for id in ids], [kind for ids, kind in runs for _ in ids], is_cut)


def _shortened(texts: list[list[int]], room: int) -> list[list[int]]:
    """Of a query and a document, the longer loses its end first."""
    if len(texts) == 1:
        return [texts[0][:room]]
    query, document = texts
    kept = min(len(query), len(document), room // 2)
    size = kept if len(query) <= len(document) else room - kept
    return [query[:size], document[: room - size]]
