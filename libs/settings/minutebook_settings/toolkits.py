"""The tables of the built-in tools and of tool servers."""

import shlex
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from minutebook_settings.fields import ANY_CASE, Address, HeaderName, HeaderValue, Strings, Table, Variable

Words: TypeAlias = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
]


class ShellSettings(Table):
    """The built-in [shell tool](built-in-tools.md#shell), which runs commands in a sandbox."""

    enabled: bool = False
    """Whether the tool is available."""
    needs_approval: bool = False
    """Whether the user must approve each call."""
    timeout: float = Field(60, gt=0)
    """The time limit for all the commands of one call."""
    memory_mb: int = Field(1024, ge=16)
    """The memory limit for each process, and for all of a command's processes together."""
    max_processes: int = Field(64, ge=4)
    """The most processes and threads that a command may have."""
    slots: int = Field(8, ge=1)
    """How many calls one tools service runs at once. A further call waits up to `timeout`, and then fails without
    running."""
    max_output_kb: int = Field(32, ge=1)
    """How much of a call's output is kept. A command that writes 64 MiB is stopped."""
    scratch_mb: int = Field(256, ge=1)
    """The size limit for each file, and for the working folder. A folder that outgrows it, or cannot be read, is
    emptied."""


class SearchSettings(Table):
    """The built-in [web search tool](built-in-tools.md#web-search)."""

    provider: Annotated[Literal["searxng", "brave"] | None, ANY_CASE] = None
    """The search engine to use. Setting it turns the tool on."""
    url: Address | None = None
    """The search server's address. SearXNG requires it, and Brave's own is used for `brave` unless it is set."""
    api_key_env: Variable | None = None
    """The environment variable that holds Brave's token, or a bearer token for SearXNG."""
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    """Headers to add to every request."""
    headers_env: dict[HeaderName, Variable] = Field(default_factory=dict)
    """Headers whose values are secret. Each names the environment variable that holds its value."""
    results: int = Field(5, ge=1, le=20)
    """How many results the model is given."""
    needs_approval: bool = False
    """Whether the user must approve each call."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.provider is None and (self.url or self.api_key_env):
            raise ValueError('needs a provider, "searxng" or "brave"')
        if self.provider == "searxng" and not self.url:
            raise ValueError("needs the url of your SearXNG")
        if self.provider == "brave" and not self.api_key_env:
            raise ValueError("needs api_key_env, the variable that holds your Brave key")
        return self


class ImagesSettings(Table):
    """The built-in [image generation tool](built-in-tools.md#images)."""

    url: Address | None = None
    """The base address of a server with OpenAI's `POST /images/generations`. Setting it turns the tool on."""
    model: str | None = None
    """The model to ask that server for."""
    api_key_env: Variable | None = None
    """The environment variable that holds that server's key."""
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    """Headers to add to every request."""
    headers_env: dict[HeaderName, Variable] = Field(default_factory=dict)
    """Headers whose values are secret. Each names the environment variable that holds its value."""
    partial_images: int = Field(2, ge=0, le=3)
    """How many previews to ask for. Use 0 for a server that refuses `stream`."""
    timeout: float = Field(300, gt=0)
    """The time limit for one call."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """Fields to add to every request, such as `{ response_format = "b64_json" }`."""
    needs_approval: bool = False
    """Whether the user must approve each call."""


class ToolServerSettings(Table):
    """Each table adds the tools of one [MCP or OpenAPI server](built-in-tools.md#mcp-and-openapi-servers), and has
    either `command` or `url`."""

    kind: Annotated[Literal["mcp", "openapi"], ANY_CASE] = "mcp"
    """The server's protocol."""
    command: Words = ()
    """The program and arguments of an MCP server that uses stdio, as a list or as one line. It runs in the config
    file's folder, outside any sandbox."""
    url: Address | None = None
    """The address of a server that uses HTTP."""
    spec: str = "openapi.json"
    """The OpenAPI 3 document, in JSON or YAML. It is a path under `url`, or a full address."""
    api_key_env: Variable | None = None
    """The environment variable that holds a bearer token for the server."""
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    """Headers to add to every request."""
    headers_env: dict[str, Variable] = Field(default_factory=dict)
    """Headers to send, each with the variable that holds its value, such as `{ X-Api-Key = "SHOP_KEY" }`."""
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    """Environment variables for `command`. It also inherits `HOME`, `LOGNAME`, `PATH`, `SHELL`, `TERM` and `USER`,
    the proxy variables and `SSL_CERT_FILE`."""
    pass_env: Strings = ()
    """The names of further variables that `command` inherits, such as those that hold secrets."""
    description: str = ""
    """The text that lists of tools show for this server."""
    timeout: float | None = Field(None, gt=0)
    """The time limit for one call, in place of `tool_limits.timeout`."""
    needs_approval: bool = False
    """Whether the user must approve each call."""

    @model_validator(mode="after")
    def _is_reached_one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either a command or a url")
        if self.command and self.kind != "mcp":
            raise ValueError("needs a url: only an MCP server can be a command")
        return self


ToolServers: TypeAlias = dict[Annotated[str, Field(min_length=1, max_length=100)], ToolServerSettings]
