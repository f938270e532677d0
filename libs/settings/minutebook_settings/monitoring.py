"""The `[monitoring]` table."""

from typing import Annotated, Literal

from pydantic import Field

from minutebook_settings.fields import ANY_CASE, Table


class MonitoringSettings(Table):
    """Logs, metrics and readiness checks."""

    metrics_key: str | None = Field(None, min_length=16, repr=False)
    """If this is set, `/metrics` requires it as a bearer token. It must have at least 16 characters."""
    max_lag: float = Field(30, gt=0)
    """How many seconds the projector may be behind the log before `/ready` and `minutebook doctor` report it."""
    log_format: Annotated[Literal["auto", "json", "text"], ANY_CASE] = "auto"
    """The format of the services' logs. `auto` writes text to a terminal, and JSON elsewhere."""
    log_level: Annotated[Literal["info", "warning", "error"], ANY_CASE] = "info"
    """The least severe messages to log. `warning` omits the line for each request, unless it got a 5xx."""
