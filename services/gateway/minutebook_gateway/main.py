"""Runs the gateway on uvicorn."""

import asyncio
import logging
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import uvicorn

from minutebook_events.errors import Refusal
from minutebook_gateway.app import create_app, error_body
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.doors.chatkit import with_cors
from minutebook_gateway.web.body_budget import with_bounded_bodies
from minutebook_gateway.web.connection import HttpServer, LimitedHttpProtocol
from minutebook_gateway.web.telemetry import with_telemetry
from minutebook_log.reload.participant import ReadSettings, ReloadParticipant
from minutebook_runtime.concurrency import cancel_tasks, race
from minutebook_runtime.shutdown import Shutdown
from minutebook_settings import ConfigError, Settings

logger = logging.getLogger(__name__)

_DRAIN_TIMEOUT = 30
_KEEP_ALIVE = 75  # Longer than clients and proxies keep a connection, so that they are the ones to close it.


async def serve(
    settings: Settings, read_settings: ReadSettings, listener: socket.socket, on_draining: Callable[[], None]
) -> None:
    """Serves on a bound socket, once it can answer. Other gateways may accept connections from the same socket."""
    if not settings.models:
        raise ConfigError("No models are configured. Add a [models.NAME] table, or join a running stack.")
    # While a thread works on a huge chat, each step of every other request waits this long for the GIL.
    sys.setswitchinterval(0.001)
    with listener:
        try:
            await Shutdown.run(partial(_serve, settings, read_settings, listener, on_draining))
        except Refusal as refusal:
            raise ConfigError(str(refusal)) from None


async def _serve(
    settings: Settings,
    read_settings: ReadSettings,
    listener: socket.socket,
    on_draining: Callable[[], None],
    shutdown: Shutdown,
) -> None:
    async with Gateway.open(settings) as gateway:
        reloads = ReloadParticipant(gateway.log, "gateway", settings, read_settings, gateway.prepare_reload)
        await reloads.catch_up()
        connection: Any = partial(LimitedHttpProtocol, timeout=settings.gateway.request_timeout, wording=error_body)
        config = uvicorn.Config(
            with_telemetry(
                with_bounded_bodies(with_cors(create_app(gateway), settings.chatkit.allowed_origins), settings.gateway)
            ),
            http=connection,
            lifespan="off",
            ws="websockets-sansio",
            ws_max_size=settings.gateway.max_body_mb * 2**20,
            ws_per_message_deflate=False,  # One read from a socket could unfold into hundreds of megabytes.
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE,
            timeout_graceful_shutdown=_DRAIN_TIMEOUT,
        )
        server = HttpServer(config)
        # Otherwise lingering connections would block a restart.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        serving = asyncio.create_task(server.serve([listener]))
        logger.info("Listening on %s port %d.", *listener.getsockname()[:2])
        try:
            await race(reloads.serve(shutdown), asyncio.wait([serving]), server.enforce_timeouts())
            gateway.stopping.set()
            server.should_exit = True
            on_draining()
            await serving
        finally:
            await cancel_tasks(serving, *server.request_tasks)
