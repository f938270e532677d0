"""Keeps what is known of one model's server, and asks again while that is incomplete."""

import asyncio
import logging
import time
from collections import deque
from dataclasses import replace

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_events.json_values import without_nulls
from minutebook_formats.upstream.failures import TransientFailure
from minutebook_formats.upstream.model_list import ListedModel, card_named
from minutebook_formats.upstream.providers import provider_of
from minutebook_formats.upstream.target import Target, target_of
from minutebook_settings import UpstreamModel
from minutebook_worker.engines.upstream.client import UpstreamClient
from minutebook_worker.engines.upstream.credentials.base import Credentials
from minutebook_worker.engines.upstream.recognition.inspectors import INSPECTORS, Inspector, recognise
from minutebook_worker.engines.upstream.recognition.server import Server

logger = logging.getLogger(__name__)

_TIME_TO_LOAD = 120.0
_SLOW_FAILURE = 2.0
_REST_AFTER_SLOW_FAILURE = 30.0


class TargetFinder:
    def __init__(self, name: str, model: UpstreamModel) -> None:
        self._name, self._model, self._addresses = name, model, deque(model.upstream)
        self.target = target_of(name, model)
        """The best that is known so far."""
        self.is_known = False
        self._described: JsonObject = {}
        self._inspector: Inspector | None = None
        self._lock, self._fresh_until = asyncio.Lock(), 0.0

    async def find(self, client: UpstreamClient, credentials: Credentials, *, may_load: bool = False) -> Target:
        """Callers that wait at the same time share one answer. Some things can be asked only of a loaded model."""
        if self.is_known and not (self._inspector and self._inspector.changes):
            return self.target
        began = time.monotonic()
        async with self._lock:
            if may_load or began >= self._fresh_until:
                server = Server(client, credentials, self.target, self._addresses[0])
                server = replace(server, may_load=True, max_wait=_TIME_TO_LOAD) if may_load else server
                is_slow = not await self._ask_any(server) and time.monotonic() - began > _SLOW_FAILURE
                self._fresh_until = time.monotonic() + (_REST_AFTER_SLOW_FAILURE if is_slow else 0)
        return self.target

    def doubt(self) -> None:
        """A server that went away may come back with other settings."""
        self.is_known = False

    async def _ask_any(self, server: Server) -> bool:
        for _ in self._model.upstream:
            try:
                await self._ask(replace(server, address=self._addresses[0]))
            except Refusal as refusal:
                logger.debug("Cannot ask the server of %s about itself: %s", self._name, refusal.problem.code)
                self._addresses.rotate(-1)
            else:
                return True
        return False

    async def _ask(self, server: Server) -> None:
        if not self.is_known:
            await self._describe(server)
        current = without_nulls(**await self._inspector.refresh(server)) if self._inspector else {}
        self.target = target_of(self._name, self._model, **self._described | current)

    async def _describe(self, server: Server) -> None:
        provider, served_as = provider_of(self._model), self.target.model
        wants_list = not provider or (self.target.row.models_path and not self._model.context_length)
        models = await _models_of(server) if wants_list else []
        provider = provider or await recognise(server, models)
        card = card_named(models, served_as) or ListedModel(served_as)
        listed = without_nulls(
            provider=provider,
            context_length=card.context_length,
            max_output_tokens=card.max_output_tokens,
            # Such a server is built on vLLM, or imitates it.
            send_template_arguments=(not provider and any(each.is_like_vllm for each in models)) or None,
        )
        if provider and provider != self.target.provider:  # That much holds even if the next question fails.
            self.target = target_of(self._name, self._model, **listed)
        self._inspector = INSPECTORS[provider](served_as, self._model) if provider in INSPECTORS else None
        described = await self._inspector.describe(server) if self._inspector else {}
        self._described, self.is_known = listed | without_nulls(**described or {}), described is not None
        self.target = target_of(self._name, self._model, **self._described)


async def _models_of(server: Server) -> list[ListedModel]:
    """A server need not keep a list, or show it to this key."""
    try:
        return await server.models() or []
    except TransientFailure:
        raise
    except Refusal:
        return []
