"""What minutebook carries between a client and a provider without understanding it."""

from collections.abc import Iterable
from operator import not_
from typing import Annotated, Any, TypeAlias

from pydantic import Field

from minutebook_events.base import JsonObject, Value
from minutebook_events.errors import Refusal

_CIPHERTEXT = {"signature", "thought_signature", "data", "encrypted_content", "encrypted_index"}


class Opaque(Value):
    """Fields as one API spells them, such as a signature or `cache_control`."""

    api: str = Field(description="`chat`, `responses` or `messages`.")
    provider: str | None = Field(None, description="The one that made them. None: a client sent them.")
    fields: JsonObject


Opaques: TypeAlias = Annotated[tuple[Opaque, ...], Field(exclude_if=not_)]
"""Left out of JSON when empty, so that the digests of plain parts are what they always were."""


class ApiExtras(Value):
    """The rest of a client's request, for an upstream that speaks the same API."""

    api: str
    fields: JsonObject = Field(default_factory=dict)
    headers: dict[str, str] = Field(default_factory=dict)
    tools: tuple[JsonObject, ...] = Field(
        (), description="In the client's order: a vendor's tool whole, and of a function its name and other fields."
    )
    essential: tuple[str, ...] = Field((), description="The names of whatever among these changes the answer.")


def fields_for(opaque: Iterable[Opaque], api: str, provider: str) -> JsonObject:
    """What may be sent to this provider: what it made itself, and what a client sent in its API."""
    meant = (each for each in opaque if each.api == api and each.provider in (None, provider))
    return {name: value for each in meant for name, value in each.fields.items()}


def extras_for(extras: ApiExtras | None, api: str | None) -> ApiExtras | None:
    """Returns the extras if the model speaks their API, or else None.

    Raises Refusal if that would change the answer.
    """
    if extras is None or extras.api == api:
        return extras
    if extras.essential:
        raise needs_api(extras.essential[0], extras.api)
    return None


def needs_api(name: str, api: str) -> Refusal:
    message = f"`{name[:100]}` needs a model whose server speaks the {api} API, and this one's does not."
    return Refusal("invalid_request", message, param=name[:100])


def readable_fields(opaque: Iterable[Opaque]) -> list[Any]:
    """Returns the fields for searches and guardrails. Ciphertext and images are left out if a provider made them."""
    return [_without_ciphertext(each.fields) if each.provider else each.fields for each in opaque]


def _without_ciphertext(value: Any) -> Any:
    if isinstance(value, dict):
        unread = {"result"} if value.get("type") == "image_generation_call" else _CIPHERTEXT
        return {name: _without_ciphertext(item) for name, item in value.items() if name not in unread}
    return list(map(_without_ciphertext, value)) if isinstance(value, list) else value
