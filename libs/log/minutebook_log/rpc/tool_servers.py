"""The tool servers that admins register, and a gateway's request to a tools service for their status."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from pydantic import TypeAdapter

from minutebook_events import tool_servers
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.tool_servers import RegisteredServers, RegistryCommand, ToolServerStatus
from minutebook_log.log import Log
from minutebook_log.nats.layout import ROOT
from minutebook_log.record.repository import Repository

CONTACT_WAIT = 10.0

_CONTACT = f"{ROOT}.tool_servers.contact"
_CONTACTS, _IDS = TypeAdapter(dict[str, ToolServerStatus]), TypeAdapter(list[str])
_ID = "tool_servers"


class ToolServerRegistry:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._repository = Repository(log.record, "system", tool_servers.decide, tool_servers.evolve)

    async def load(self) -> RegisteredServers:
        return (await self._repository.load(_ID)).state or {}

    async def execute(self, actor: Actor, command: RegistryCommand) -> None:
        await self._repository.execute(_ID, actor, command)

    async def contacts(self, again: Sequence[str] = ()) -> dict[str, ToolServerStatus]:
        """Returns each server's status. The servers in `again` are contacted afresh."""
        answer = await self._log.bus.request(_CONTACT, _IDS.dump_json(list(again)), 2 * CONTACT_WAIT)
        return _CONTACTS.validate_json(answer) if answer else {}

    @asynccontextmanager
    async def answering(
        self, contacts: Callable[[list[str]], Awaitable[dict[str, ToolServerStatus]]]
    ) -> AsyncIterator[None]:
        async def answer(data: bytes) -> bytes | None:
            with suppress(Refusal):
                return _CONTACTS.dump_json(await contacts(_IDS.validate_json(data)))
            return None

        async with self._log.bus.serve(_CONTACT, answer):
            yield
