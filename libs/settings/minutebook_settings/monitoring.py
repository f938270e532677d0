"""The `[monitoring]` table. docs/monitoring.md says what each setting does."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from minutebook_settings.fields import Table


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class MonitoringSettings(Table):
    metrics_key: str | None = Field(None, min_length=16, repr=False)
    max_lag: float = Field(30, gt=0)
    log_format: Annotated[Literal["auto", "json", "text"], BeforeValidator(_lower)] = "auto"
    log_level: Annotated[Literal["info", "warning", "error"], BeforeValidator(_lower)] = "info"
