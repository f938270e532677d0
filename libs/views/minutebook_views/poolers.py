"""Refuses a pooler that shares a server's session among clients. Locks, LISTEN and scratch schemas need their own."""

from collections.abc import Awaitable, Callable

import asyncpg

from minutebook_settings import ConfigError

_TRIES = 3
_SHARED = (
    "postgres.url leads to a pooler in transaction or statement mode. minutebook needs a session of its own for each "
    "connection, so connect directly, or set pool_mode = session."
)


async def check_sessions(connect: Callable[..., Awaitable["asyncpg.Connection[asyncpg.Record]"]]) -> None:
    first = await connect(statement_cache_size=0)
    try:
        # A pooler makes up the process id that it gives at login.
        if (pid := await _backend_of(first)) != first.get_server_pid():
            second = await connect(statement_cache_size=0)
            try:
                await _check_pooled(first, second, pid)
            finally:
                second.terminate()
    except asyncpg.PostgresError as error:
        if "statement pooling" in f"{error} {error.__cause__}":  # It allows no transaction, and hangs up.
            raise ConfigError(_SHARED) from None
        raise
    finally:
        first.terminate()


async def _check_pooled(
    first: "asyncpg.Connection[asyncpg.Record]", second: "asyncpg.Connection[asyncpg.Record]", pid: int
) -> None:
    """If sessions are shared, the second client gets the first's idle server, or the first gets another."""
    for _ in range(_TRIES):
        async with second.transaction():
            if await second.fetchval("select pg_backend_pid()") == pid or await _backend_of(first) != pid:
                raise ConfigError(_SHARED)


async def _backend_of(connection: "asyncpg.Connection[asyncpg.Record]") -> int:
    await connection.execute("begin")
    pid: int = await connection.fetchval("select pg_backend_pid()")
    await connection.execute("commit")
    return pid
