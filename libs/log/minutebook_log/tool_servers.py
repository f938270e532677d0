"""The subject that holds admins' tool servers, and the question that a gateway puts to a tools service about them."""

from pydantic import TypeAdapter

from minutebook_events import tool_servers
from minutebook_events.envelope import Actor
from minutebook_events.tool_servers import Contact, Registry, RegistryCommand
from minutebook_log.layout import ROOT
from minutebook_log.log import Log
from minutebook_log.record import Subjects

CONTACT = f"{ROOT}.tool_servers.contact"
CONTACTS = TypeAdapter(dict[str, Contact])
CONTACT_WAIT = 10.0

_ID = "tool_servers"


class ToolServerRegistry:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._subjects = Subjects(log.record, "system", tool_servers.decide, tool_servers.evolve)

    async def load(self) -> Registry:
        return (await self._subjects.load(_ID)).state or {}

    async def execute(self, actor: Actor, command: RegistryCommand) -> None:
        await self._subjects.execute(_ID, actor, command)

    async def contacts(self) -> dict[str, Contact]:
        """Once this is answered, the catalog has the tools of every server that could be reached."""
        answer = await self._log.bus.ask(CONTACT, b"", CONTACT_WAIT + 5)
        return CONTACTS.validate_json(answer) if answer else {}
