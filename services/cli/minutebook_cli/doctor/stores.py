"""NATS and Postgres: the servers that the settings name, or else the programs that `up` would run."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import asyncpg
import nats.errors

from minutebook_cli.doctor.finding import CHECK_TIMEOUT, Finding, fault, ok, warning
from minutebook_cli.programs.cache import cache_folder
from minutebook_cli.programs.installed import installed, version_of
from minutebook_log import Log
from minutebook_settings import ConfigError, Settings
from minutebook_views.database import Database

_OLDEST_NATS, _OLDEST_POSTGRES = (2, 10), (14, 0)
_NEARLY_FULL = 0.9
_ABOUT_POSTGRES = """
    select pg_is_in_recovery() or current_setting('default_transaction_read_only')::bool,
        has_schema_privilege(current_schema(), 'create'),
        (select count(*) from pg_stat_activity where datname is not null), current_setting('max_connections')::int
"""


async def check_nats(settings: Settings, stack: AsyncExitStack) -> tuple[list[Finding], Log | None]:
    """Checks NATS. The connection stays open for further checks, until `stack` is closed."""
    if not settings.nats.url:
        return [await asyncio.to_thread(_program, "nats", "nats-server", _OLDEST_NATS, "nats")], None
    where = ", ".join(urlsplit(url).netloc.rpartition("@")[2] for url in settings.nats.url)
    try:
        async with asyncio.timeout(CHECK_TIMEOUT / 2):
            log = await stack.enter_async_context(Log.open(settings.nats, max_wait=CHECK_TIMEOUT / 2))
    except ConfigError as error:
        return [fault("nats", str(error), "Check the credentials and the TLS files in [nats].")], None
    except TimeoutError:
        advice = f"Start it, or correct nats.url. The embedded one writes to {settings.data / 'nats/server.log'}."
        return [fault("nats", f"NATS does not answer at {where}.", advice)], None
    try:
        account = await log.bus.js.account_info()
    except (nats.errors.Error, TimeoutError):
        advice = "Start NATS with JetStream on for this account. A cluster needs most of its servers."
        return [fault("nats", f"NATS answers at {where}, but JetStream does not.", advice)], None
    return list(_nats_findings(log, where, account.storage, account.limits.max_storage)), log


def _nats_findings(log: Log, where: str, used: int, limit: int) -> Iterator[Finding]:
    version = log.bus.client.connected_server_version
    if (version.major, version.minor) < _OLDEST_NATS:
        yield fault("nats", f"NATS at {where} is {version.major}.{version.minor}.", "Upgrade it to 2.10 or later.")
    elif 0 < limit * _NEARLY_FULL < used:
        yield fault("nats", f"JetStream has used {used:,} of its {limit:,} bytes.", "Raise the account's max_file.")
    else:
        yield ok("nats", f"{version.major}.{version.minor}.{version.patch} with JetStream, at {where}.")


async def check_postgres(settings: Settings, stack: AsyncExitStack) -> tuple[list[Finding], Database | None]:
    if not settings.postgres.url:
        return [await asyncio.to_thread(_program, "postgres", "postgres", _OLDEST_POSTGRES, "postgres-*")], None
    database = await stack.enter_async_context(Database.open(settings.postgres.url))
    try:
        async with asyncio.timeout(CHECK_TIMEOUT):
            connection = await database.connect()
            stack.callback(connection.terminate)
            (about,) = await connection.fetch(_ABOUT_POSTGRES)
    except (asyncpg.PostgresError, asyncpg.InterfaceError, ConfigError) as error:
        advice = "Check the user, the password and the database's name in postgres.url."
        return [fault("postgres", f"Cannot use Postgres: {str(error).rstrip('.')}.", advice)], None
    except OSError as error:
        advice = (
            f"Start it, or correct postgres.url. The embedded one writes to {settings.data / 'postgres/server.log'}."
        )
        return [fault("postgres", f"Postgres does not answer ({type(error).__name__}).", advice)], None
    return [_postgres_finding(connection.get_server_version().major, *about)], database


def _postgres_finding(major: int, is_read_only: bool, may_create: bool | None, connections: int, most: int) -> Finding:
    if (major, 0) < _OLDEST_POSTGRES:
        return fault("postgres", f"Postgres is version {major}.", "Upgrade it to 14 or later.")
    if is_read_only:
        return fault("postgres", "The database is read-only.", "Point postgres.url at the primary.")
    if not may_create:
        return fault("postgres", "Our user cannot make tables.", "Make it the database's owner.")
    if connections > most * _NEARLY_FULL:
        return warning("postgres", f"{connections} of {most} connections are in use.", "Raise max_connections.")
    return ok("postgres", f"Version {major}, with {connections} of {most} connections in use.")


def _program(check: str, name: str, oldest: tuple[int, int], fetched: str) -> Finding:
    found = [program for program in installed(name) if version_of(program) >= oldest]
    found += (marker.parent for marker in cache_folder().glob(f"{fetched}/.complete"))
    if found:
        return ok(check, f"Not running. `minutebook up` will start it, from {found[0]}.")
    advice = f"`minutebook up` will fetch it. With no network, install it, or set {check}.url."
    return warning(check, "It is neither running nor installed.", advice)
