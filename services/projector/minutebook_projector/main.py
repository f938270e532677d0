"""Wires the projector up and runs it."""

import math
from functools import partial

from minutebook_audit.janitor import Janitor
from minutebook_log import Log
from minutebook_log.presence import Presence
from minutebook_log.roster import new_presence
from minutebook_log.service import Shutdown, in_background, repeat
from minutebook_projector.projector import Projector
from minutebook_projector.sweeper import Sweeper
from minutebook_settings import Settings
from minutebook_views.database import Database
from minutebook_views.queries import Views


async def serve(settings: Settings) -> None:
    await Shutdown.run(partial(_serve, settings))


async def _serve(settings: Settings, shutdown: Shutdown) -> None:
    async with Database.open(settings.postgres.url) as database, Log.open(settings.nats, patience=math.inf) as log:
        await log.prepare()
        projector, me = Projector(log, database), new_presence("projector")
        sweeper = Sweeper(log, Views(database), settings.worker.orphan_timeout)

        janitor = Janitor(log, Views(database), settings.retention, may_work=lambda: projector.following)

        def describe() -> Presence:
            state = "ready" if projector.following else "starting"
            return me.model_copy(update={"state": state, "fault": projector.fault})

        async def sweep() -> None:
            if projector.following:
                await sweeper.sweep()

        async with (
            log.roster.announcing(describe),
            in_background(
                repeat(projector.follow, every=0.5), repeat(sweep, every=1), janitor.run(), database.listen()
            ),
        ):
            await shutdown.asked()
