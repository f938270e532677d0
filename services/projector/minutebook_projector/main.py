"""Wires the projector up and runs it."""

import asyncio
import logging
import math
import sys
from contextlib import suppress
from functools import partial

from minutebook_audit.custody.retention_worker import RetentionWorker
from minutebook_audit.feed.pusher import FeedPushers
from minutebook_events.errors import Refusal
from minutebook_integrity.chat_tree.stored import StoredTree
from minutebook_integrity.scratch_views import drop_abandoned
from minutebook_integrity.sealer import Sealer
from minutebook_integrity.standing_check import StandingCheck
from minutebook_integrity.stores import Stores
from minutebook_integrity.stream_upgrade import upgrade_at_start
from minutebook_log import Log
from minutebook_log.discovery.roster import new_presence
from minutebook_log.record.remote_history import serve_history
from minutebook_projection.search.indexer import run_indexer
from minutebook_projector.archive_worker import ArchiveWorker
from minutebook_projector.integrity_monitor import IntegrityMonitor
from minutebook_projector.projector import Projector
from minutebook_projector.sweeper import Sweeper
from minutebook_projector.witness_worker import WitnessWorker
from minutebook_runtime.concurrency import in_background, repeat
from minutebook_runtime.presence import Presence
from minutebook_runtime.shutdown import Shutdown
from minutebook_settings import Settings
from minutebook_views.database import Database
from minutebook_views.maintenance import maintain_one_partition, merge_pending_words, vacuum_busy_tables
from minutebook_views.purge import purge
from minutebook_views.queries import Views, ViewsBehind

logger = logging.getLogger(__name__)

_LAST_SEAL_WAIT = 8.0
_PURGE_EVERY, _MERGE_EVERY = 3.0, 10.0


async def serve(settings: Settings) -> None:
    sys.setswitchinterval(0.001)  # The event loop waits this long for a busy thread, at each read or write.
    await Shutdown.run(partial(_serve, settings))


async def _serve(settings: Settings, shutdown: Shutdown) -> None:
    async with Database.open(settings.postgres.url) as database, Log.open(settings.nats, max_wait=math.inf) as log:
        stores, me = Stores(log, database, settings), new_presence("projector")
        await upgrade_at_start(stores)
        await log.prepare()
        monitor, sealer = IntegrityMonitor(stores), Sealer(stores)
        projector, tree = Projector(stores, monitor), StoredTree(stores)
        sweeper = Sweeper(log, Views(database), settings.worker.orphan_timeout)
        retention_worker = RetentionWorker(log, Views(database), settings, may_work=lambda: projector.following)

        feeds = FeedPushers(log, Views(database), settings.feeds, may_work=lambda: projector.following)

        def describe() -> Presence:
            # With a fault it is ready too: the mirror serves reads, and there is nothing more to wait for.
            has_started = projector.following and monitor.has_had_time and retention_worker.has_started
            state = "ready" if has_started or projector.fault else "starting"
            return me.model_copy(update={"state": state, "fault": projector.fault})

        async def sweep() -> None:
            if projector.following:
                with suppress(ViewsBehind):  # This very process is catching up.
                    await sweeper.sweep()

        async def purge_and_maintain() -> None:
            """Runs purges before each split, so that an erasure waits for one partition's maintenance at most."""
            if projector.has_migrated:
                while await purge(database) or await maintain_one_partition(database):
                    pass
                await vacuum_busy_tables(database)

        async def merge_words() -> None:
            if projector.following:
                await merge_pending_words(database)

        async def seal() -> None:
            await monitor.has_checked.wait()
            if not projector.fault:
                await sealer.seal()

        def may_archive() -> bool:
            return projector.following and monitor.has_checked.is_set() and not projector.fault

        async def keep_tree_up() -> None:
            if may_archive():
                await tree.keep_up()

        await monitor.listen()
        async with (
            serve_history(log.bus, log.history),
            log.roster.announcing(describe),
            in_background(
                repeat(projector.follow, every=0.5),
                repeat(monitor.check, every=1, wake=monitor.wake),
                repeat(sweep, every=1),
                repeat(seal, every=settings.seals.interval),
                repeat(keep_tree_up, every=30),
                repeat(StandingCheck(stores).check_and_mend, every=5),
                repeat(partial(drop_abandoned, database), every=5),
                repeat(purge_and_maintain, every=_PURGE_EVERY),
                repeat(merge_words, every=_MERGE_EVERY),
                WitnessWorker(stores, may_archive).run(),
                retention_worker.run(),
                feeds.run(),
                run_indexer(log, database, settings.collections, lambda: projector.following),
                ArchiveWorker(stores, may_archive).run(),
                database.listen(),
            ),
        ):
            await shutdown.requested()
            await _seal_at_shutdown(stores, projector, sealer)


async def _seal_at_shutdown(stores: Stores, projector: Projector, sealer: Sealer) -> None:
    if not stores.bus.connected_for:
        return
    try:
        async with asyncio.timeout(_LAST_SEAL_WAIT):
            end = await stores.record.end()
            while not projector.fault and (await stores.mirror.position())[0] < end:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            while not projector.fault and not await sealer.seal():  # A seal that was under way may come first.
                pass
    except (Refusal, TimeoutError) as error:
        logger.warning("Stopping without a last seal. %s", error)
