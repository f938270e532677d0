"""The `[retention]` table. Nothing expires until one of the ages is set."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from minutebook_settings.fields import ANY_CASE, Table

Days: TypeAlias = Annotated[float, Field(gt=0, le=36_500)]
Door: TypeAlias = Annotated[
    Literal["native", "openai", "anthropic", "responses", "chatkit", "openwebui", "openwebui_local", "rerun"], ANY_CASE
]


class RetentionSettings(Table):
    days: Days | None = None
    hidden_days: Days | None = None
    door_days: dict[Door, Days] = Field(default_factory=dict)
    dry_run: bool = False
    interval: float = Field(3600, gt=0)
