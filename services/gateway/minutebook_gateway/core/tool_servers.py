"""The tool servers that admins register. A change is answered once its tools can be used."""

from collections.abc import Iterable

from minutebook_events.errors import Refusal
from minutebook_events.tool_servers import (
    RegisterServer,
    RegistryCommand,
    RemoveServer,
    ReplaceServers,
    ToolServer,
    ToolServerStatus,
)
from minutebook_gateway.core.authenticator import Caller
from minutebook_gateway.core.storage import StorageGuard
from minutebook_log import Log
from minutebook_log.rpc.tool_servers import ToolServerRegistry
from minutebook_settings import Settings
from minutebook_settings.toolkits import ToolServerSettings

UNTRIED = ToolServerStatus(problem="No tools service has tried it yet.")


class ToolServerAdmin:
    def __init__(self, log: Log, settings: Settings, storage: StorageGuard) -> None:
        self._log, self._settings, self._storage = log, settings, storage
        self._registry = ToolServerRegistry(log)

    async def at(self, url: str) -> list[str]:
        """The ids of the servers at this address."""
        servers: dict[str, ToolServer | ToolServerSettings] = {
            **await self._registry.load(),
            **self._settings.tool_servers,
        }
        return [id for id, server in servers.items() if server.url and server.url.rstrip("/") == url.rstrip("/")]

    async def list(self, by: Caller) -> list[ToolServer]:
        by.require("admin")
        return [*(await self._registry.load()).values()]

    async def contacts(self, by: Caller) -> dict[str, ToolServerStatus]:
        by.require("admin")
        return await self._registry.contacts()

    async def put(self, by: Caller, server: ToolServer) -> ToolServerStatus:
        """Registers a server. One that is down is still registered, and tried again later."""
        return (await self._change(by, RegisterServer(server), server)).get(server.id, UNTRIED)

    async def remove(self, by: Caller, server_id: str) -> None:
        await self._change(by, RemoveServer(server_id))

    async def replace(self, by: Caller, servers: Iterable[ToolServer]) -> None:
        wanted = tuple(servers)
        await self._change(by, ReplaceServers(wanted), *wanted)

    async def _change(self, by: Caller, command: RegistryCommand, *servers: ToolServer) -> dict[str, ToolServerStatus]:
        by.require("admin")
        if taken := next((server.id for server in servers if server.id in self._settings.tool_servers), None):
            raise Refusal("invalid_request", f"The config file already has a tool server {taken!r}.", param="id")
        self._storage.check()
        await self._registry.execute(by.actor, command)
        contacts = await self._registry.contacts([server.id for server in servers])
        await self._log.catalog.refresh()
        return contacts
