"""What the tools service needs: the sandbox, the plug-ins and the tool servers."""

import asyncio
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from minutebook_cli.doctor.finding import Finding, fault, ok, warning
from minutebook_cli.terminal import pluralise
from minutebook_events.tool_servers import ToolServerStatus
from minutebook_log import Log
from minutebook_log.rpc.tool_servers import CONTACT_WAIT, ToolServerRegistry
from minutebook_runtime.concurrency import in_background
from minutebook_settings import ConfigError, Settings
from minutebook_tools.plugins import Plugins
from minutebook_tools.toolkits.servers.base import ServerConfig
from minutebook_tools.toolkits.servers.link import ServerLink
from minutebook_tools.toolkits.shell.tool import Shell


async def check_shell(settings: Settings) -> list[Finding]:
    if not settings.shell.enabled:
        return []
    try:
        with TemporaryDirectory() as folder:
            await Shell(settings.model_copy(update={"data": Path(folder)})).check()
    except ConfigError as error:
        advice = "Install bubblewrap and allow unprivileged user namespaces, or set shell.enabled = false."
        return [fault("shell", str(error).strip(), advice)]
    return [ok("shell", "bubblewrap makes a sandbox.")]


async def check_plugins(settings: Settings) -> list[Finding]:
    if not settings.plugins:
        return []
    try:
        async with Plugins.open(settings) as plugins:
            return [ok("plug-ins", f"They load, with {pluralise(len(plugins.toolkits), 'tool')}.")]
    except ConfigError as error:
        return [fault("plug-ins", str(error), "Mend it, or take it out of plugins.")]


async def check_tool_servers(settings: Settings, log: Log | None) -> list[Finding]:
    """Checks the tool servers.

    A running tools service is asked, since it has the keys and knows the registered servers too.
    """
    contacts = {}
    if log and log.roster.workers(None):
        registry = ToolServerRegistry(log)
        contacts = await registry.contacts(again=list(await registry.contacts()))
    untried = [id for id in settings.tool_servers if id not in contacts]
    contacts |= zip(untried, await asyncio.gather(*(_contact(settings, id) for id in untried)), strict=True)
    return [_finding(id, contact, is_configured=id in settings.tool_servers) for id, contact in contacts.items()]


async def _contact(settings: Settings, id: str) -> ToolServerStatus:
    try:
        link = ServerLink(
            id, ServerConfig.configured(id, settings.tool_servers[id], settings.config and settings.config.parent)
        )
    except ConfigError as error:
        return ToolServerStatus(tools=(), problem=str(error))
    async with in_background(link.keep()):
        with suppress(TimeoutError):
            async with asyncio.timeout(2 * CONTACT_WAIT):
                await link.try_again()
    return link.contact


def _finding(id: str, contact: ToolServerStatus, *, is_configured: bool) -> Finding:
    check = f"tool server {id}"
    if contact.problem:
        where = f"[tool_servers.{id}]" if is_configured else "its registration"
        return fault(check, contact.problem, f"Start it, or correct {where}.")
    if not contact.tools:
        return warning(check, "It offers no tools.", "Check that it is the server that you meant.")
    return ok(check, f"It offers {pluralise(len(contact.tools), 'tool')}.")
