"""Calls the embedding model and the reranker for a search or for the index, and records what each call cost."""

import random
import socket
import struct
from collections.abc import Sequence
from datetime import UTC, datetime
from secrets import token_hex
from typing import NamedTuple

from minutebook_events.chat.commands import AddMessages, CreateChat, EndCompletion, RequestReply
from minutebook_events.chat.encoding_inputs import EncodingInputs
from minutebook_events.completion_run import CompletionRun
from minutebook_events.embed_and_rerank import ENCODING_DOORS, Encoding
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.options import Options
from minutebook_events.outcome import digest_of
from minutebook_events.progress import CompletionClosed, Progress, PromptRead
from minutebook_formats.upstream.catalog import price_of
from minutebook_log import Log
from minutebook_log.record.new_ids import note_new
from minutebook_log.rpc.encoding import EncodingAnswer, EncodingRequest, request_encoding
from minutebook_settings import LocalModel, Models, find_model
from minutebook_settings.collections import CollectionSettings
from minutebook_settings.models import Task, model_named
from minutebook_views.collections.embedders import EmbedderSource

_DECIDES_VECTORS = {"checkpoint", "revision", "context_length", "upstream", "upstream_model", "extra_body"}
_ID_KINDS = ("chat", "msg", "reply", "cmpl")


class Charge(NamedTuple):
    """Who pays for a call, and what the record says of it in place of its texts."""

    payer: Actor
    description: str


class Encoders:
    def __init__(self, log: Log, settings: CollectionSettings, models: Models, *, timeout: float) -> None:
        self._log, self._settings, self._models, self._timeout = log, settings, models, timeout

    def configured_embedder(self) -> EmbedderSource:
        """Raises a Refusal if the config names none."""
        settings = self._settings
        if not settings.vectors:
            raise Refusal("unavailable", "Search by meaning is turned off in the settings (collections.vectors).")
        prefixes = settings.model_dump(include={"query_prefix", "passage_prefix"})
        if (name := self._named(settings.embedding_model, "embed")) is None:
            return EmbedderSource(name=None, checkpoint=settings.built_in_checkpoint, **prefixes)
        model = self._models[name]
        local = model.model_dump(include={"checkpoint", "revision"}) if isinstance(model, LocalModel) else {}
        return EmbedderSource(name=name, digest=self._digest(name), **local, **prefixes)

    @property
    def reranker(self) -> str | None:
        return self._named(self._settings.rerank_model, "rerank") if self._settings.rerank else None

    def can_call(self, source: EmbedderSource) -> bool:
        """A local model can be loaded again after it has left the config. An upstream is no longer called."""
        return self._is_configured(source) or source.checkpoint is not None

    async def embed(self, source: EmbedderSource, texts: Sequence[str], charge: Charge) -> list[tuple[float, ...]]:
        request = EncodingRequest(texts=tuple(texts))
        if source.name and self._is_configured(source):
            answer = await self._ask(source.name, request, charge)
        else:
            loaded = request.model_copy(
                update=source.model_dump(include={"checkpoint", "revision"}) | {"truncate": True}
            )
            answer = await request_encoding(self._log.bus, self._first_worker(), loaded, self._timeout)
        return list(struct.iter_unpack(f"<{len(answer.vectors) // 2 // len(texts)}e", answer.vectors))

    async def rerank(self, model: str, query: str, texts: Sequence[str], charge: Charge) -> Sequence[float]:
        return (await self._ask(model, EncodingRequest(texts=tuple(texts), query=query), charge)).scores

    def _named(self, asked: str | None, task: Task) -> str | None:
        if asked is None:
            return find_model(self._models, None, task)
        if (name := model_named(self._models, asked)) is None or self._models[name].task != task:
            raise Refusal("model_not_found", f'[collections] names {asked!r}, which is no model with task = "{task}".')
        return name

    def _digest(self, name: str) -> str:
        return digest_of(self._models[name].model_dump(mode="json", include=_DECIDES_VECTORS))

    def _is_configured(self, source: EmbedderSource) -> bool:
        return source.name is not None and source.name in self._models and self._digest(source.name) == source.digest

    def _first_worker(self) -> str:
        """Every caller on a host chooses the same one, so that a model is loaded once."""
        if not (ready := [each for each in self._log.roster.present("worker") if each.state == "ready"]):
            raise Refusal("no_worker", "No worker is running to load the embedding model.", retry_after=5)
        return min(ready, key=lambda worker: (worker.host != socket.gethostname(), worker.id)).id

    async def _ask(self, model: str, request: EncodingRequest, charge: Charge) -> EncodingAnswer:
        if refusal := self._log.record.refusal:
            raise refusal
        if not (workers := self._log.roster.workers(model)):
            raise Refusal("no_worker", f"No worker is running the model {model!r}.", retry_after=5)
        can_cut = isinstance(settings := self._models[model], LocalModel) or settings.truncate
        request = request.model_copy(update={"truncate": can_cut})
        answer = await request_encoding(self._log.bus, random.choice(workers).id, request, self._timeout)
        await self._record(model, Encoding(task="embed" if request.query is None else "rerank"), answer, charge)
        return answer

    async def _record(self, model: str, encoding: Encoding, answer: EncodingAnswer, charge: Charge) -> None:
        """Records a whole chat in one entry, so that usage, prices and budgets treat it as any other call."""
        chat_id, message_id, reply_id, completion_id = (f"{kind}_{token_hex(12)}" for kind in _ID_KINDS)
        now, options = datetime.now(UTC), Options(encoding=encoding)
        [draft] = EncodingInputs([charge.description]).drafts()
        events: list[Progress] = [CompletionClosed(at=now, reason="stop", usage=answer.usage)]
        if answer.provenance:
            events.insert(0, PromptRead(at=now, provenance=answer.provenance, usage=answer.usage))
        price, person = price_of(model, self._models[model]), charge.payer.person
        await self._log.chats.execute(
            note_new(chat_id),
            charge.payer,
            CreateChat(chat_id, ENCODING_DOORS[encoding.task]),
            AddMessages({message_id: draft}),
            RequestReply(reply_id, completion_id, model, options, 0, price=price, person=person),
            EndCompletion(reply_id, completion_id, CompletionRun(events)),
        )
