"""Writes the request for the next batch of an embeddings or rerank call."""

from minutebook_events.base import JsonObject
from minutebook_events.chat.encoding_inputs import EncodingInputs, token_ids_in
from minutebook_events.embed_and_rerank import (
    Encoding,
    EncodingResult,
    EncodingTask,
    InputsEncoded,
    input_too_long,
    wrong_task,
)
from minutebook_events.errors import Refusal
from minutebook_events.outcome import estimate_tokens
from minutebook_formats.upstream.base import Prompt, UpstreamApi, UpstreamRequest, server_root, url_under
from minutebook_formats.upstream.embed_and_rerank.answer import EncodingReader, estimate_input
from minutebook_formats.upstream.target import Target


class EncodingApi(UpstreamApi):
    def __init__(self, task: EncodingTask) -> None:
        self._task = task

    def request(self, target: Target, prompt: Prompt) -> UpstreamRequest:
        encoding, batch, dialect = self._encoding(target, prompt), _next_batch(target, prompt), target.row.encoding
        _refuse_unsupported(target, encoding, EncodingInputs.of_messages(prompt.messages))
        cutting = dialect.to_cut if encoding.truncate else dialect.not_to_cut
        body: JsonObject = target.extra_body | {"model": target.model} | (cutting or {})
        if self._task == "rerank":
            # Without `top_n`, so that every score is recorded.
            return UpstreamRequest("/rerank", body | {"query": batch.query, "documents": batch.texts})
        body["input"] = list(map(token_ids_in, batch.texts)) if encoding.token_ids else batch.texts
        if encoding.dimensions:
            body[dialect.dimensions_field] = encoding.dimensions
        if dialect.takes_base64:
            body["encoding_format"] = "base64"
        return UpstreamRequest(dialect.embeddings_path, body)

    def reader(self, target: Target, prompt: Prompt) -> EncodingReader:
        return EncodingReader(self._encoding(target, prompt), _next_batch(target, prompt))

    def is_output(self, chunk: JsonObject) -> bool:
        return True

    def url(self, address: str, path: str) -> str:
        return url_under(server_root(address) if path.startswith("/api/") else address, path)

    def _encoding(self, target: Target, prompt: Prompt) -> Encoding:
        if (encoding := prompt.options.encoding) is None or encoding.task != self._task:
            raise wrong_task(target.model, self._task)
        return encoding


def _next_batch(target: Target, prompt: Prompt) -> EncodingInputs:
    inputs, done = EncodingInputs.of_messages(prompt.messages), EncodingResult(prompt.so_far.all(InputsEncoded)).count
    return inputs._replace(texts=inputs.texts[done : done + (target.batch_size or target.row.encoding.batch_size)])


def _refuse_unsupported(target: Target, encoding: Encoding, inputs: EncodingInputs) -> None:
    dialect = target.row.encoding
    if encoding.token_ids and not dialect.takes_token_ids:
        message = (
            "This model's server takes no token ids. Send text. In LangChain, set check_embedding_ctx_length=False."
        )
        raise Refusal("invalid_request", message, param="input")
    if encoding.truncate and dialect.to_cut is None:
        message = "This model's server cannot cut an input. Leave out `truncate`, and shorten any that it refuses."
        raise Refusal("invalid_request", message, param="truncate")
    if dialect.cuts_unasked and not encoding.truncate and (limit := target.context_length or dialect.context_length):
        for index, text in enumerate(inputs.texts):
            tokens = estimate_input(text, encoding) + estimate_tokens(len(inputs.query or ""))
            if tokens > limit:
                raise input_too_long(encoding.task, index, f"about {tokens}", limit)
