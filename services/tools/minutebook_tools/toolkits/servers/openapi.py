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
from minutebook_events.plain_text import decode_text
from minutebook_tools.base import RunningCall, ToolError, ToolOutput
from minutebook_tools.toolkits import http_client
from minutebook_tools.toolkits.common import text_output
from minutebook_tools.toolkits.servers.base import DeclaredTool, ServerConfig
from minutebook_tools.toolkits.servers.operations import Operation, operations_in

_BINARY = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip|gzip|octet-stream)")


@asynccontextmanager
async def connect(config: ServerConfig) -> AsyncIterator["_OpenApiConnection"]:
    async with http_client.new_client(config.headers) as client:
        yield _OpenApiConnection(client, config)


class _OpenApiConnection:
    def __init__(self, client: httpx2.AsyncClient, config: ServerConfig) -> None:
        self._client, self._config = client, config
        self._operations: dict[str, Operation] = {}

    async def tools(self) -> list[DeclaredTool]:
        self._operations = await asyncio.to_thread(_operations, await self._spec())
        return [DeclaredTool(name, each.description, each.parameters) for name, each in self._operations.items()]

    async def call(self, name: str, arguments: JsonObject, running: RunningCall) -> ToolOutput:
        if (operation := self._operations.get(name)) is None:
            raise ToolError("The server no longer has this tool.")
        url = http_client.join_url(self._config.url, operation.target(arguments))
        async with http_client.open_response(
            self._client, operation.method, url, **operation.body(arguments)
        ) as response:
            text = self._config.secrets.redact(_result_text(response, await http_client.body_of(response)))
        if response.is_success and text:
            return text_output(text)
        return text_output(
            f"The server answered {response.status_code}. {text}".strip(), is_error=not response.is_success
        )

    async def _spec(self) -> bytes:
        base, spec = self._config.url, self._config.spec.strip() or "openapi.json"
        url = httpx2.URL(spec) if re.match("(?i)https?://", spec) else http_client.join_url(base, spec)
        headers = self._config.headers if http_client.is_same_server(url, httpx2.URL(base)) else {}
        async with http_client.new_client(headers) as client, http_client.open_response(client, "GET", url) as response:
            if not response.is_success:
                raise ToolError(f"Asked for its spec, it answered {response.status_code}.")
            return await http_client.body_of(response)


def _operations(spec: bytes) -> dict[str, Operation]:
    if re.match(rb"(\xef\xbb\xbf)?\s*\{", spec):
        return operations_in(http_client.json_in(spec))
    try:
        # By way of JSON, which has no dates, and cut off, since YAML's aliases can multiply without end.
        pieces = json.JSONEncoder(default=str).iterencode(yaml.safe_load(spec))
        return operations_in(http_client.json_in("".join(islice(pieces, 4 * MAX_VALUES))))
    except (yaml.YAMLError, ToolError, TypeError, ValueError):
        raise ToolError("Its spec is not an OpenAPI document in JSON or YAML.") from None


def _result_text(response: httpx2.Response, body: bytes) -> str:
    if kind := _BINARY.match(response.headers.get("content-type", "").lower()):
        return f"[{len(body):,} bytes of {kind[0].rstrip('/')}, which cannot be shown.]"
    return decode_text(body, response.headers.get("content-type", ""))
