"""A tool server, whoever named it, and what a connection to one can do."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol, TypeVar
from urllib.parse import parse_qsl, urlsplit

from minutebook_events.base import JsonObject
from minutebook_events.tool_servers import ToolServer
from minutebook_runtime.secret_redactor import SecretRedactor
from minutebook_settings.toolkits import ToolServerSettings
from minutebook_tools.base import RunningCall, ToolOutput
from minutebook_tools.toolkits.secrets import bearer, env_header, env_headers, env_secret

MAX_TOOLS = 1000

_PUBLIC_HEADERS = ("accept", "accept-language", "content-type", "user-agent")
_T = TypeVar("_T")


@dataclass(frozen=True)
class ServerConfig:
    kind: Literal["mcp", "openapi"]
    name: str
    description: str
    needs_approval: bool
    spec: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    command: tuple[str, ...] = field(default=(), repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    passed_env: dict[str, str] = field(default_factory=dict, repr=False)
    folder: Path | None = None
    timeout: float | None = None
    plain_headers: tuple[str, ...] = ()

    @classmethod
    def registered(cls, server: ToolServer) -> "ServerConfig":
        headers, name = server.headers | bearer(server.key), server.name or server.id
        return cls(server.kind, name, server.description, server.needs_approval, server.spec, server.url, headers)

    @classmethod
    def configured(cls, id: str, table: ToolServerSettings, folder: Path | None) -> "ServerConfig":
        where = f"tool_servers.{id}"
        secret = env_headers(table.headers_env, where) | bearer(env_header(table.api_key_env, f"{where}.api_key_env"))
        headers, plain = table.headers | secret, tuple(table.headers.keys() - secret.keys())
        passed = {name: env_secret(name, f"{where}.pass_env") for name in table.pass_env}
        return cls(
            *(table.kind, id, table.description, table.needs_approval, table.spec, table.url or "", headers),
            *(table.command, table.env, passed, folder, table.timeout, plain),
        )

    @cached_property
    def secrets(self) -> SecretRedactor:
        in_url = (value for _, value in parse_qsl(urlsplit(self.url).query) if len(value) >= 8)
        private = (name for name in self.headers if name.lower() not in _PUBLIC_HEADERS)
        in_headers = (self.headers[name] for name in private if name not in self.plain_headers)
        return SecretRedactor([*in_headers, *self.passed_env.values(), *in_url])


@dataclass(frozen=True)
class DeclaredTool:
    name: str
    description: str
    parameters: JsonObject
    repeatable: bool = False


class ConnectionLost(Exception):
    """The connection was found dead before the call was sent, so the call may be sent on a new one."""


class ServerConnection(Protocol):
    async def tools(self) -> list[DeclaredTool]: ...

    async def call(self, name: str, arguments: JsonObject, running: RunningCall) -> ToolOutput: ...


def by_valid_name(named: Iterable[tuple[str, _T]]) -> dict[str, _T]:
    """Keys the items by short, plain and distinct names, which is all that model servers accept for functions."""
    fitted: dict[str, _T] = {}
    for name, item in named:
        fit = stem = re.sub("[^A-Za-z0-9_-]+", "_", name)[:64] or "tool"
        number = 1
        while fit in fitted:
            fit = f"{stem[:58]}_{(number := number + 1)}"
        fitted[fit] = item
    return fitted
