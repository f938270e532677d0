"""Registering MCP and OpenAPI servers while minutebook runs."""

from litestar import Router, delete, get, post
from litestar.params import FromPath
from pydantic import BaseModel, Field

from minutebook_events.tool_servers import PREFIX, ToolServer, ToolServerStatus
from minutebook_gateway.core.tool_servers import UNTRIED
from minutebook_gateway.web.request import GatewayRequest


class ToolServerInfo(BaseModel):
    """It never holds the key, or a header's value."""

    id: str
    tool_id: str = Field(description="What to put in `tool_ids`.")
    kind: str
    url: str
    spec: str
    name: str
    description: str
    enabled: bool
    needs_approval: bool
    has_key: bool
    header_names: list[str]
    tools: tuple[str, ...]
    problem: str | None = Field(description="Why it cannot be reached just now.")

    @classmethod
    def of(cls, server: ToolServer, contact: ToolServerStatus) -> "ToolServerInfo":
        fields = dict(server) | dict(contact if server.enabled else ToolServerStatus())
        return cls(tool_id=PREFIX + server.id, has_key=bool(server.key), header_names=[*server.headers], **fields)


class ToolServerList(BaseModel):
    data: list[ToolServerInfo]


@post()
async def register_tool_server(request: GatewayRequest, data: ToolServer) -> ToolServerInfo:
    """For admins. Takes the place of any server with the same id."""
    return ToolServerInfo.of(data, await request.gateway.tool_servers.put(request.user, data))


@get()
async def list_tool_servers(request: GatewayRequest) -> ToolServerList:
    """For admins."""
    servers = await request.gateway.tool_servers.list(request.user)
    contacts = await request.gateway.tool_servers.contacts(request.user)
    return ToolServerList(data=[ToolServerInfo.of(server, contacts.get(server.id, UNTRIED)) for server in servers])


@delete("/{server_id:path}")
async def remove_tool_server(request: GatewayRequest, server_id: FromPath[str]) -> None:
    """For admins."""
    await request.gateway.tool_servers.remove(request.user, server_id.removeprefix("/"))


router = Router(
    "/tool-servers", route_handlers=[register_tool_server, list_tool_servers, remove_tool_server], tags=["Tools"]
)
