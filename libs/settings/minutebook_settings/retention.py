"""The `[retention]` table. Nothing expires until one of the ages is set."""

from typing import Annotated, TypeAlias

from pydantic import Field

from minutebook_settings.models import Table

Days: TypeAlias = Annotated[float, Field(gt=0, le=36_500)]


class RetentionSettings(Table):
    days: Days | None = None
    hidden_days: Days | None = None
    door_days: dict[str, Days] = Field(default_factory=dict)
    dry_run: bool = False
    interval: float = Field(3600, gt=0)
