"""An OpenAPI server. Calls go to the address that was registered, whatever `servers` its spec lists."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice

import httpx2
import yaml

from minutebook_events.base import JsonObject
from minutebook_events.json_text import MAX_VALUES
from minutebook_events.plain_text import decoded
from minutebook_tools.base import Result, Running, ToolError
from minutebook_tools.kits import web
from minutebook_tools.kits.common import said
from minutebook_tools.kits.servers.base import Declared, Remote
from minutebook_tools.kits.servers.operations import Operation, operations_in

_BINARY = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip|gzip|octet-stream)")


@asynccontextmanager
async def connect(remote: Remote) -> AsyncIterator["_Connection"]:
    async with web.new_client(remote.headers) as client:
        yield _Connection(client, remote)


class _Connection:
    def __init__(self, client: httpx2.AsyncClient, remote: Remote) -> None:
        self._client, self._remote = client, remote
        self._operations: dict[str, Operation] = {}

    async def tools(self) -> list[Declared]:
        self._operations = await asyncio.to_thread(_operations, await self._spec())
        return [Declared(name, each.description, each.parameters) for name, each in self._operations.items()]

    async def call(self, name: str, arguments: JsonObject, running: Running) -> Result:
        if (operation := self._operations.get(name)) is None:
            raise ToolError("The server no longer has this tool.")
        url = web.under(self._remote.url, operation.target(arguments))
        async with web.opened(self._client, operation.method, url, **operation.body(arguments)) as response:
            text = self._remote.secrets.hidden_in(_in_words(response, await web.body_of(response)))
        if response.is_success and text:
            return said(text)
        return said(f"The server answered {response.status_code}. {text}".strip(), is_error=not response.is_success)

    async def _spec(self) -> bytes:
        base, spec = self._remote.url, self._remote.spec.strip() or "openapi.json"
        url = httpx2.URL(spec) if re.match("(?i)https?://", spec) else web.under(base, spec)
        headers = self._remote.headers if web.is_same_server(url, httpx2.URL(base)) else {}
        async with web.new_client(headers) as client, web.opened(client, "GET", url) as response:
            if not response.is_success:
                raise ToolError(f"Asked for its spec, it answered {response.status_code}.")
            return await web.body_of(response)


def _operations(spec: bytes) -> dict[str, Operation]:
    if re.match(rb"(\xef\xbb\xbf)?\s*\{", spec):
        return operations_in(web.json_in(spec))
    try:
        # By way of JSON, which has no dates, and cut off, since YAML's aliases can multiply without end.
        pieces = json.JSONEncoder(default=str).iterencode(yaml.safe_load(spec))
        return operations_in(web.json_in("".join(islice(pieces, 4 * MAX_VALUES))))
    except (yaml.YAMLError, ToolError, TypeError, ValueError):
        raise ToolError("Its spec is not an OpenAPI document in JSON or YAML.") from None


def _in_words(response: httpx2.Response, body: bytes) -> str:
    if kind := _BINARY.match(response.headers.get("content-type", "").lower()):
        return f"[{len(body):,} bytes of {kind[0].rstrip('/')}, which cannot be shown.]"
    return decoded(body, response.headers.get("content-type", ""))
