"""The `[models.NAME]` tables."""

from typing import Annotated, Any, Literal, TypeAlias
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, field_validator

DEFAULT_CHECKPOINT = "HuggingFaceTB/SmolLM2-360M-Instruct"


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Strings: TypeAlias = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Family: TypeAlias = Annotated[
    Literal[
        "hermes",
        "qwen3_coder",
        "llama3",
        "mistral",
        "gpt_oss",
        "deepseek_v3",
        "deepseek_dsml",
        "glm",
        "kimi_k2",
        "minimax",
        "gemma",
        "pythonic",
        "smollm2",
    ],
    BeforeValidator(_lower),
]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Prices(Table):
    """For a million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cached_input: float | None = Field(None, ge=0, allow_inf_nan=False)


class _Model(Table):
    aliases: Strings = ()
    context_length: int | None = Field(None, ge=1)
    format: Family | None = None
    report_cached_tokens: bool = True
    price: Prices | None = None
    max_queue: int = Field(1024, ge=0)


class LocalModel(_Model):
    """Run by our own engine."""

    checkpoint: str = Field(min_length=1)
    revision: str | None = None
    quantize: Annotated[Literal["int8", "none"], BeforeValidator(_lower)] | None = None
    device: str | None = Field(None, pattern=r"^(cpu|cuda(:\d+)?)$")
    threads: int | None = Field(None, ge=1)
    cache_mb: int | None = Field(None, ge=1)
    slots: int | None = Field(None, ge=1)


class UpstreamModel(_Model):
    """Run by an OpenAI-compatible server, or by several replicas of one."""

    upstream: Strings = Field(min_length=1)
    upstream_model: str | None = None
    api_key_env: str | None = None
    can_continue: bool = False
    thinking: bool | None = None
    send_template_arguments: bool = True
    strict_roles: bool = False
    reads: Annotated[tuple[Literal["images", "files"], ...], BeforeValidator(_listed)] = ("images",)
    extra_body: dict[str, Any] = Field(default_factory=dict)
    slots: int = Field(256, ge=1)
    silence_timeout: float = Field(300, gt=0)
    retries: int = Field(4, ge=0)

    @field_validator("upstream")
    @classmethod
    def _are_urls(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        for url in map(urlsplit, urls):
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError("must be an address such as http://127.0.0.1:8000/v1")
            if url.username or url.password:
                raise ValueError("must not hold a password; name its variable in api_key_env")
        return tuple(url.rstrip("/") for url in urls)


def _kind(table: Any) -> str | None:
    keys = table if isinstance(table, dict) else getattr(table, "__dict__", ())
    kinds = [kind for kind in ("checkpoint", "upstream") if kind in keys]
    return kinds[0] if len(kinds) == 1 else None


Model: TypeAlias = Annotated[
    Annotated[LocalModel, Tag("checkpoint")] | Annotated[UpstreamModel, Tag("upstream")],
    Discriminator(
        _kind,
        custom_error_type="model_kind",
        custom_error_message="must be a table with either `checkpoint` or `upstream`",
    ),
]
Models: TypeAlias = dict[Annotated[str, Field(min_length=1, max_length=256)], Model]


def find_model(models: Models, asked: str | None) -> str | None:
    """The configured name that answers to `asked`: its own name first, then an alias, then the alias `*`."""
    if asked is None:
        return next(iter(models), None)
    if asked in models:
        return asked
    return next((name for alias in (asked, "*") for name, model in models.items() if alias in model.aliases), None)
