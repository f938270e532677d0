"""The MCP and OpenAPI servers that admins have registered. They are one subject of the record."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from minutebook_events.base import Event, JsonObject, Value
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal, not_found

MAX_SERVERS = 200
PREFIX = "server:"


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must hold no control characters")
    return text


def _address(text: str) -> str:
    url = urlsplit(text := _printable(text.strip()))
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("must be an address such as http://127.0.0.1:8000")
    if url.username or url.password:
        raise ValueError("must not hold a password; send that as a header")
    return text


def _header_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", text):
        raise ValueError("must be a header's name")
    return text


def _header_value(text: str) -> str:
    if not re.fullmatch(r"[ -~]*", text := text.strip()):
        raise ValueError("must be one line of ASCII")
    return text


_Secret: TypeAlias = Annotated[str, Field(max_length=8000), AfterValidator(_header_value)]


class ToolServer(Value):
    """An admin names addresses only. Which programs run on the host is for the operator's config alone."""

    id: Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_printable)]
    kind: Literal["openapi", "mcp"]
    url: Annotated[str, Field(max_length=2000), AfterValidator(_address)]
    spec: str = Field("openapi.json", max_length=2000, description="A path under `url`, or a whole address.")
    key: _Secret | None = Field(None, repr=False, description="Sent as a bearer token.")
    headers: dict[Annotated[str, AfterValidator(_header_name)], _Secret] = Field(default_factory=dict, repr=False)
    name: str = Field("", max_length=200)
    description: str = Field("", max_length=10_000)
    enabled: bool = True
    needs_approval: bool = False
    extras: JsonObject = Field(default_factory=dict, repr=False)


class ToolServerStatus(Value):
    """What a tools service found when it tried a server."""

    tools: tuple[str, ...] = ()
    problem: str | None = None


class ToolServerRegistered(Event):
    """An admin registered a tool server, which replaces any with the same id."""

    server: ToolServer


class ToolServerRemoved(Event):
    """An admin removed a tool server."""

    server_id: str


ToolServerEvent: TypeAlias = ToolServerRegistered | ToolServerRemoved
RegisteredServers: TypeAlias = dict[str, ToolServer]


@dataclass(frozen=True)
class RegisterServer:
    server: ToolServer


@dataclass(frozen=True)
class RemoveServer:
    server_id: str


@dataclass(frozen=True)
class ReplaceServers:
    servers: tuple[ToolServer, ...]


RegistryCommand: TypeAlias = RegisterServer | RemoveServer | ReplaceServers


def decide(command: RegistryCommand, registry: RegisteredServers | None, actor: Actor) -> list[Event]:
    registry = registry or {}
    match command:
        case RegisterServer(server):
            return _changes(registry, registry | {server.id: server})
        case RemoveServer(server_id):
            if server_id not in registry:
                raise not_found("tool server", server_id)
            return [ToolServerRemoved(server_id=server_id)]
        case ReplaceServers(servers):
            wanted = {server.id: server for server in servers}
            if len(wanted) < len(servers):
                raise Refusal("invalid_request", "Two tool servers have the same id.", param="id")
            return _changes(registry, wanted)


def _changes(registry: RegisteredServers, wanted: RegisteredServers) -> list[Event]:
    if len(wanted) > MAX_SERVERS:
        raise Refusal("invalid_request", f"There may be at most {MAX_SERVERS} tool servers.")
    staying = [id for id in registry if id in wanted]
    if staying != list(wanted)[: len(staying)]:
        staying = []  # Only registering them anew gives them a new order.
    removed = [ToolServerRemoved(server_id=id) for id in registry if id not in staying]
    changed = [server for id, server in wanted.items() if id not in staying or server != registry[id]]
    return [*removed, *(ToolServerRegistered(server=server) for server in changed)]


def evolve(registry: RegisteredServers | None, events: Iterable[Event], at: datetime) -> RegisteredServers:
    registry = dict(registry or {})
    for event in events:
        match event:
            case ToolServerRegistered(server=server):
                registry[server.id] = server
            case ToolServerRemoved(server_id=server_id):
                registry.pop(server_id, None)
    return registry
