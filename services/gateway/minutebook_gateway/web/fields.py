"""Request models for other people's protocols, which must take what their clients really send."""

from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from minutebook_events.options import Effort


class Lenient(BaseModel):
    """Unknown fields are kept aside, and a null means the default."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        return (
            {name: value for name, value in fields.items() if value is not None} if isinstance(fields, dict) else fields
        )

    def extras(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in (self.model_extra or {}).items() if name in names}


def _effort(value: Any) -> Any:
    return {"off": "none"}.get(value.lower(), value.lower()) if isinstance(value, str) else value


def text_as_list(value: Any) -> Any:
    return [{"type": "text", "text": value}] if isinstance(value, str) else value


AnyCaseEffort: TypeAlias = Annotated[Effort, BeforeValidator(_effort)]
