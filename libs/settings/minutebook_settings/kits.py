"""The tables of the built-in tools and of tool servers. docs/built-in-tools.md says what each setting does."""

from typing import Annotated, Any, Literal, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from minutebook_settings.models import Strings, Table


def _address(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("must be an address such as http://127.0.0.1:8000")
    if url.username or url.password:
        raise ValueError("must not hold a password; name its variable in api_key_env")
    return text


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Address: TypeAlias = Annotated[str, AfterValidator(_address)]


class ShellSettings(Table):
    enabled: bool = False
    needs_approval: bool = False
    timeout: float = Field(60, gt=0)
    memory_mb: int = Field(1024, ge=16)
    max_processes: int = Field(64, ge=4)
    max_running: int = Field(8, ge=1)
    max_output_kb: int = Field(32, ge=1)
    scratch_mb: int = Field(256, ge=1)


class SearchSettings(Table):
    provider: Annotated[Literal["searxng", "brave"] | None, BeforeValidator(_lower)] = None
    url: Address | None = None
    api_key_env: str | None = None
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
    api_key_env: str | None = None
    partial_images: int = Field(2, ge=0, le=3)
    timeout: float = Field(300, gt=0)
    extra_body: dict[str, Any] = Field(default_factory=dict)
    needs_approval: bool = False


class ToolServerSettings(Table):
    kind: Annotated[Literal["mcp", "openapi"], BeforeValidator(_lower)] = "mcp"
    command: Strings = ()
    url: Address | None = None
    spec: str = "openapi.json"
    api_key_env: str | None = None
    headers_env: dict[str, str] = Field(default_factory=dict)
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
