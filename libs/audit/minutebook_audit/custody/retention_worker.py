"""The projector's erasure work: it finishes interrupted erasures, enforces retention and deletes orphaned objects."""

import asyncio
import logging
from collections.abc import Callable

from minutebook_audit.approvals.safeguards import NOTE_EVERY, SafeguardKeeper
from minutebook_audit.custody.cleanup import CLEANUP_ACTOR, clean_up_after_erasures
from minutebook_audit.custody.eraser import Eraser, new_order
from minutebook_audit.custody.retention import enforce_retention
from minutebook_audit.queries import AuditQueries
from minutebook_events.audit.custody import CUSTODY
from minutebook_events.errors import Refusal
from minutebook_log import Log
from minutebook_runtime.concurrency import race, repeat
from minutebook_settings import Settings
from minutebook_views.audit_filter import AuditFilter
from minutebook_views.queries import Views

logger = logging.getLogger(__name__)

_POLL_EVERY, _START_WITHIN = 1.0, 0.05


class RetentionWorker:
    """Runs the erasure loops, but only while `may_work` says that the views are following an undamaged log."""

    def __init__(self, log: Log, views: Views, settings: Settings, may_work: Callable[[], bool]) -> None:
        self._log, self._views, self._policy, self._may_work = log, views, settings.retention, may_work
        self._keeper = SafeguardKeeper(log, settings, CLEANUP_ACTOR)
        self._last_seen = 0
        self.has_started = False
        """Whether it has told the record of its config's safeguards, or been refused."""

    async def run(self) -> None:
        await race(
            repeat(self._note_safeguards, NOTE_EVERY),
            repeat(self._finish_stalled, _POLL_EVERY),
            repeat(self._enforce_and_clean_up, self._policy.interval),
        )

    async def _note_safeguards(self) -> None:
        if self._may_work():
            await self._keeper.note()

    async def _finish_stalled(self) -> None:
        if not self._may_work():
            return
        custody = await self._log.erasures.custody.load(CUSTODY)
        is_stalled, self._last_seen = custody.sequence == self._last_seen, custody.sequence
        if is_stalled and custody.state and custody.state.orders:
            queries, failures = AuditQueries(self._log, self._views), []
            for order in reversed(custody.state.orders.values()):
                try:
                    await Eraser(self._log, queries).carry_out(order)
                except Refusal as refusal:
                    failures.append(refusal)  # One damaged chat must not hold up the other orders.
            await clean_up_after_erasures(self._log, queries)
            if failures:
                raise failures[0]

    async def _enforce_and_clean_up(self) -> None:
        while not self._may_work():  # noqa: ASYNC110
            await asyncio.sleep(_START_WITHIN)
        try:
            await self._keeper.note()  # A floor in the config must be in force before anything expires.
        finally:
            self.has_started = True
        queries = AuditQueries(self._log, self._views)
        expired = await enforce_retention(self._log, queries, CLEANUP_ACTOR, self._policy)
        if expired.chats:
            logger.info("Retention %s %d chats.", "would erase" if expired.dry_run else "erased", expired.chats)
        late = new_order(CLEANUP_ACTOR, "request", "It was made while its owner was being erased.")
        await Eraser(self._log, queries).erase(AuditFilter(of_erased_accounts=True), late)
        await clean_up_after_erasures(self._log, queries)
