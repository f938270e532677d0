"""The base types of everything that is stored."""

from functools import cache
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict

JsonObject: TypeAlias = dict[str, Any]

_T = TypeVar("_T")
_CLEAR = object()

Clear: TypeAlias = Annotated[_T, _CLEAR]
"""Marks a field of an event as stored in clear. Every other field is encrypted."""


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Event(Value):
    """A fact in the record. Its class's name is its stored name, and a change of shape needs a new `version`."""

    version: ClassVar[int] = 1

    @classmethod
    @cache
    def clear_fields(cls) -> tuple[str, ...]:
        return tuple(name for name, field in cls.model_fields.items() if _CLEAR in field.metadata)
