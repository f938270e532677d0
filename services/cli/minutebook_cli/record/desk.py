"""How the audit commands reach the stores, and check their flags."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

import uvloop
from pydantic import BaseModel, ValidationError

from minutebook_audit.desk import Desk
from minutebook_audit.integrity.stores import Stores
from minutebook_audit.ledger import Ledger
from minutebook_audit.looks import Slips
from minutebook_cli.errors import CommandError
from minutebook_cli.record.host import Host, on_the_host
from minutebook_cli.record.meter import meter
from minutebook_cli.stack.stopped import with_servers
from minutebook_cli.terminal import counted, note
from minutebook_events.audit.looks import Who
from minutebook_log.directory import Directory
from minutebook_log.service import in_background, repeat
from minutebook_settings import Settings
from minutebook_views.purging import purge
from minutebook_views.queries import Views

_T = TypeVar("_T")
_Asked = TypeVar("_Asked", bound=BaseModel)


def at_the_desk(settings: Settings, work: Callable[[Desk], Awaitable[_T]], doing: str = "Working") -> _T:
    async def seated(host: Host, slips: Slips) -> _T:
        async with in_background(host.database.listen()):
            ledger, directory = Ledger(host.log, Views(host.database)), await Directory.read(host.log)
            with meter(doing) as progress:
                return await work(Desk(host.log, ledger, directory, Who(host.actor), progress, slips))

    return at_the_record(settings, seated)


def at_the_record(settings: Settings, work: Callable[[Host, Slips], Awaitable[_T]]) -> _T:
    """On a stopped stack too, whose servers and projector then run for as long as the work takes."""

    async def run(reaching: Settings) -> _T:
        async with on_the_host(reaching) as host, AsyncExitStack() as running:
            if reaching is not settings and not host.log.record.stream.refusal:
                await running.enter_async_context(_projecting(Stores(host.log, host.database, reaching)))
            await (slips := Slips(settings.data)).hand_in(host.log)
            if host.log.record.stream.refusal:
                note("The log is damaged, so its mirror is read. Run `minutebook verify`, then `minutebook repair`.")
            done = await work(host, slips)
            if waiting := slips.waiting():
                note(f"Waiting in {waiting[0].parent} until the log takes writes: {counted(len(waiting), 'look')}.")
            return done

    with with_servers(settings) as reaching:
        return uvloop.run(run(reaching))


@asynccontextmanager
async def _projecting(stores: Stores) -> AsyncIterator[None]:
    """Begins once the views have caught up. After a restore, they are not even there.

    It ends with what a projector would do next, which is to take anything erased out of Postgres's files.
    """
    from minutebook_migrations import upgrade
    from minutebook_projector.patrol import Patrol
    from minutebook_projector.projector import Projector

    await upgrade(stores.database)
    projector, views = Projector(stores, Patrol(stores)), Views(stores.database)

    async def catch_up() -> None:
        end = await stores.record.end()
        with meter("Making the views") as progress:
            while not projector.fault and (reached := await views.position()) < end:
                progress(reached, end)
                await asyncio.sleep(0.05)

    async with in_background(repeat(projector.follow, every=0.5)):
        await catch_up()
        try:
            yield
        finally:
            await catch_up()
            await purge(stores.database)


def asked(model: type[_Asked], /, **flags: Any) -> _Asked:
    """Bytes of a flag that are not UTF-8 become U+FFFD."""
    given = {name: _decodable(value) for name, value in flags.items() if value is not None}
    try:
        return model.model_validate(given)
    except ValidationError as errors:
        error = errors.errors()[0]
        flag = str(error["loc"][0]).replace("_", "-")
        raise CommandError(f"--{flag}: {error['msg'].removeprefix('Value error, ')}.") from None


def _decodable(value: Any) -> Any:
    return value.encode(errors="surrogateescape").decode(errors="replace") if isinstance(value, str) else value
