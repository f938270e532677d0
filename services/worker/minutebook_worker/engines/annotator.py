"""Annotates any engine's output on its way to the log: notes when reasoning ended, and runs the citation hook."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime

from minutebook_events.errors import Refusal
from minutebook_events.parts import Citation
from minutebook_events.progress import CitationAdded, Progress, ReasoningDelta, ReasoningEnded, TextDelta, ToolCallDelta
from minutebook_log import Log
from minutebook_log.rpc.hooks import HOOK_TIMEOUT, HookClient
from minutebook_worker.engines.base import CompletionTask

logger = logging.getLogger(__name__)


class OutputAnnotator:
    def __init__(self, log: Log, chat_id: str, task: CompletionTask) -> None:
        self._log, self._chat_id, self._owner = log, chat_id, task.owner
        self._hooks: HookClient | None = None
        self._has_given_up = False
        self._has_reasoned = bool(task.so_far.all(ReasoningDelta))
        self._has_ended = bool(task.so_far.all(ReasoningEnded))

    async def on(self, batch: Sequence[Progress]) -> list[Progress]:
        marked: list[Progress] = []
        for event in batch:
            self._has_reasoned |= isinstance(event, ReasoningDelta)
            if self._has_reasoned and not self._has_ended and isinstance(event, TextDelta | ToolCallDelta):
                self._has_ended = True
                marked.append(ReasoningEnded(at=datetime.now(UTC)))
            marked += await self._mapped(event.citation) if isinstance(event, CitationAdded) else [event]
        return marked

    async def _mapped(self, citation: Citation) -> list[CitationAdded]:
        """Runs the citation hook. Its purpose may be to hide a source, so the citation is dropped if it cannot run."""
        if self._has_given_up:
            return []
        if self._hooks is None:
            chat = (await self._log.chats.load(self._chat_id)).state
            self._hooks = HookClient(self._log, self._chat_id, self._owner, chat.person if chat else None, HOOK_TIMEOUT)
        try:
            parts = await self._hooks.apply([citation])
        except Refusal as refusal:
            logger.warning("A citation is left out. %s", refusal.problem.message)
            self._has_given_up = refusal.problem.code == "no_worker"
            return []
        return [CitationAdded(citation=part) for part in parts if isinstance(part, Citation)]
