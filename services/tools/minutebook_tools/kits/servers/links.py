"""A link to each server that the config names, and to each that the record does."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from minutebook_events.tool_servers import PREFIX, Contact
from minutebook_log import Log
from minutebook_log.service import stop
from minutebook_log.tool_servers import CONTACT_WAIT, ToolServerRegistry
from minutebook_settings import Settings
from minutebook_tools.base import Kit
from minutebook_tools.kits.servers.base import Remote
from minutebook_tools.kits.servers.link import Link


class Links:
    def __init__(self, configured: dict[str, Remote], registry: ToolServerRegistry) -> None:
        self._configured, self._registry = configured, registry
        self._links: dict[str, Link] = {}
        self._keepers: dict[Link, asyncio.Task[None]] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, log: Log) -> AsyncIterator["Links"]:
        folder, registry = settings.config.parent if settings.config else None, ToolServerRegistry(log)
        links = cls({id: Remote.configured(id, table, folder) for id, table in settings.tool_servers.items()}, registry)
        try:
            await links._contacts(settings.tool_servers)
            async with registry.answering(links._contacts):
                yield links
        finally:
            await stop(*links._keepers.values())

    async def kits(self) -> list[Kit]:
        """Waits a moment for a new server, which another copy of the service may have announced already."""
        await self._catch_up()
        for link in list(self._links.values()):
            await link.met()
        return [link.kit for link in self._links.values()]

    async def _contacts(self, again: Iterable[str]) -> dict[str, Contact]:
        await self._catch_up()
        with suppress(TimeoutError):
            async with asyncio.timeout(CONTACT_WAIT):
                await asyncio.gather(*(self._links[id].try_again() for id in self._links.keys() & again))
        return {id: link.contact for id, link in self._links.items()}

    async def _catch_up(self) -> None:
        servers = (await self._registry.load()).values()
        wanted = {server.id: Remote.registered(server) for server in servers if server.enabled} | self._configured
        kept = {id: link for id, link in self._links.items() if link.remote == wanted.get(id)}
        for id in self._links.keys() - kept.keys():
            self._keepers[self._links[id]].cancel()
        self._links = {id: kept.get(id) or self._start(id, remote) for id, remote in wanted.items()}

    def _start(self, id: str, remote: Remote) -> Link:
        link = Link(PREFIX + id, remote)
        self._keepers[link] = asyncio.create_task(link.keep())
        self._keepers[link].add_done_callback(lambda _: self._keepers.pop(link))
        return link
