"""The `[monitoring]` table. docs/monitoring.md says what each setting does."""

from typing import Annotated, Literal

from pydantic import Field

from minutebook_settings.fields import ANY_CASE, Table


class MonitoringSettings(Table):
    metrics_key: str | None = Field(None, min_length=16, repr=False)
    max_lag: float = Field(30, gt=0)
    log_format: Annotated[Literal["auto", "json", "text"], ANY_CASE] = "auto"
    log_level: Annotated[Literal["info", "warning", "error"], ANY_CASE] = "info"
