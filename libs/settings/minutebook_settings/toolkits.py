"""The tables of the built-in tools and of tool servers. docs/built-in-tools.md says what each setting does."""

import shlex
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from minutebook_settings.fields import ANY_CASE, Address, Strings, Table, Variable

Words: TypeAlias = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
]


class ShellSettings(Table):
    enabled: bool = False
    needs_approval: bool = False
    timeout: float = Field(60, gt=0)
    memory_mb: int = Field(1024, ge=16)
    max_processes: int = Field(64, ge=4)
    slots: int = Field(8, ge=1)
    max_output_kb: int = Field(32, ge=1)
    scratch_mb: int = Field(256, ge=1)


class SearchSettings(Table):
    provider: Annotated[Literal["searxng", "brave"] | None, ANY_CASE] = None
    url: Address | None = None
    api_key_env: Variable | None = None
    results: int = Field(5, ge=1, le=20)
    needs_approval: bool = False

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
    url: Address | None = None
    model: str | None = None
    api_key_env: Variable | None = None
    partial_images: int = Field(2, ge=0, le=3)
    timeout: float = Field(300, gt=0)
    extra_body: dict[str, Any] = Field(default_factory=dict)
    needs_approval: bool = False


class ToolServerSettings(Table):
    kind: Annotated[Literal["mcp", "openapi"], ANY_CASE] = "mcp"
    command: Words = ()
    url: Address | None = None
    spec: str = "openapi.json"
    api_key_env: Variable | None = None
    headers_env: dict[str, Variable] = Field(default_factory=dict)
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    pass_env: Strings = ()
    description: str = ""
    timeout: float | None = Field(None, gt=0)
    needs_approval: bool = False

    @model_validator(mode="after")
    def _is_reached_one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either a command or a url")
        if self.command and self.kind != "mcp":
            raise ValueError("needs a url: only an MCP server can be a command")
        return self


ToolServers: TypeAlias = dict[Annotated[str, Field(min_length=1, max_length=100)], ToolServerSettings]
