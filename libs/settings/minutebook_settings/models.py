"""The `[models.NAME]` tables."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Discriminator, Field, Tag

from minutebook_settings.fields import ANY_CASE, ONE_OR_MORE, BaseAddress, Strings, Table, Variable, matching

DEFAULT_CHECKPOINT = "HuggingFaceTB/SmolLM2-360M-Instruct"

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
    ANY_CASE,
]


class Prices(Table):
    """For a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0)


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
    quantize: Annotated[Literal["int8", "none"], ANY_CASE] | None = None
    device: Annotated[str, matching(r"cpu|cuda(:\d+)?", "must be cpu, cuda or cuda:N"), ANY_CASE] | None = None
    threads: int | None = Field(None, ge=1)
    cache_mb: int | None = Field(None, ge=1)
    slots: int | None = Field(None, ge=1)
    step_timeout: float = Field(120, gt=0)


class UpstreamModel(_Model):
    """Run by an OpenAI-compatible server, or by several replicas of one."""

    upstream: Annotated[tuple[BaseAddress, ...], ONE_OR_MORE] = Field(min_length=1)
    upstream_model: str | None = None
    api_key_env: Variable | None = None
    can_continue: bool = False
    thinking: bool | None = None
    send_template_arguments: bool = True
    strict_roles: bool = False
    reads: Annotated[tuple[Annotated[Literal["images", "files"], ANY_CASE], ...], ONE_OR_MORE] = ("images",)
    extra_body: dict[str, Any] = Field(default_factory=dict)
    slots: int = Field(256, ge=1)
    silence_timeout: float = Field(300, gt=0)
    retries: int = Field(4, ge=0)


KINDS: dict[str, type[Table]] = {"checkpoint": LocalModel, "upstream": UpstreamModel}
"""By the key that tells them apart."""


def _kind(table: Any) -> str | None:
    keys = table if isinstance(table, dict) else getattr(table, "__dict__", ())
    kinds = [kind for kind in KINDS if kind in keys]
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
