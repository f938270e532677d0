"""A link to each server that the config names, and to each that the record does."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from minutebook_events.tool_servers import PREFIX, ToolServerStatus
from minutebook_log import Log
from minutebook_log.rpc.tool_servers import CONTACT_WAIT, ToolServerRegistry
from minutebook_runtime.concurrency import cancel_tasks
from minutebook_settings import Settings
from minutebook_tools.base import Toolkit
from minutebook_tools.toolkits.servers.base import ServerConfig
from minutebook_tools.toolkits.servers.link import ServerLink


class ServerLinks:
    def __init__(self, configured: dict[str, ServerConfig], registry: ToolServerRegistry) -> None:
        self._configured, self._registry = configured, registry
        self._links: dict[str, ServerLink] = {}
        self._keepers: dict[ServerLink, asyncio.Task[None]] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, log: Log) -> AsyncIterator["ServerLinks"]:
        folder, registry = settings.config.parent if settings.config else None, ToolServerRegistry(log)
        links = cls(
            {id: ServerConfig.configured(id, table, folder) for id, table in settings.tool_servers.items()}, registry
        )
        try:
            await links._contacts(settings.tool_servers)
            async with registry.answering(links._contacts):
                yield links
        finally:
            await cancel_tasks(*links._keepers.values())

    async def toolkits(self) -> list[Toolkit]:
        """Returns the servers' toolkits.

        It waits briefly for a new server, which another replica may have announced.
        """
        await self._catch_up()
        for link in list(self._links.values()):
            await link.wait_for_first_contact()
        return [link.toolkit for link in self._links.values()]

    async def _contacts(self, again: Iterable[str]) -> dict[str, ToolServerStatus]:
        await self._catch_up()
        with suppress(TimeoutError):
            async with asyncio.timeout(CONTACT_WAIT):
                await asyncio.gather(*(self._links[id].try_again() for id in self._links.keys() & again))
        return {id: link.contact for id, link in self._links.items()}

    async def _catch_up(self) -> None:
        servers = (await self._registry.load()).values()
        wanted = {server.id: ServerConfig.registered(server) for server in servers if server.enabled} | self._configured
        kept = {id: link for id, link in self._links.items() if link.config == wanted.get(id)}
        for id in self._links.keys() - kept.keys():
            self._keepers[self._links[id]].cancel()
        self._links = {id: kept.get(id) or self._start(id, config) for id, config in wanted.items()}

    def _start(self, id: str, config: ServerConfig) -> ServerLink:
        link = ServerLink(PREFIX + id, config)
        self._keepers[link] = asyncio.create_task(link.keep())
        self._keepers[link].add_done_callback(lambda _: self._keepers.pop(link))
        return link
