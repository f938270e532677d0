"""A model on an upstream, with nothing left to find out: all that shapes a request, besides the chat itself."""

import re
from collections.abc import Iterator
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field
from pydantic_core import to_json

from minutebook_events.base import JsonObject, Value
from minutebook_events.json_values import without_nulls
from minutebook_events.outcome import SentRequest
from minutebook_formats.upstream.catalog import context_length_of, output_limit_of
from minutebook_formats.upstream.providers import PROVIDERS, Provider, api_of, messages_defaults, provider_of
from minutebook_settings import UpstreamModel

WITHHELD = "[set by the operator]"

_SECRET_NAME = re.compile(r"key|token|secret|passw|auth|credential|connection_string", re.IGNORECASE)


class Target(Value):
    """It is recorded with each completion, so a field's default must never change."""

    provider: str
    api: str
    model: str
    envelope: str = "plain"
    context_length: int | None = None
    max_output_tokens: int | None = None
    format: str | None = None
    thinking: bool | None = None
    reads: tuple[str, ...] = ("images",)
    strict_roles: bool = False
    can_continue: bool = False
    send_template_arguments: bool = False
    batch_size: int | None = None
    takes_tools: bool = Field(True, description="False if the model's template would leave them out.")
    can_think: bool = Field(False, description="Its server says that the model can.")
    thinks_in_levels: bool = Field(False, description="It takes a level of effort, and cannot be told not to think.")
    shows_prompts: bool = Field(False, description="Its server can apply the template, and give back the text.")
    least_context: int | None = Field(None, description="Of a server that is told a size: the size that it has loaded.")
    cuts_prompts_at: int | None = Field(None, description="Its server would cut a longer prompt, and not say so.")
    extra_body: JsonObject = Field(default_factory=dict)
    refused: tuple[str, ...] = Field((), description="The fields that its server has been seen to refuse.")

    @property
    def row(self) -> Provider:
        return PROVIDERS[self.provider]


def target_of(name: str, model: UpstreamModel, **found: Any) -> Target:
    """The operator's settings come first, then what was `found` by asking the server, then the provider's row."""
    provider = provider_of(model) or found.get("provider") or "generic"
    row, served_as = PROVIDERS[provider], model.upstream_model or name
    usual = {
        "api": api_of(model, provider),
        "context_length": context_length_of(provider, served_as),
        "max_output_tokens": output_limit_of(provider, served_as),
        "reads": row.reads,
        "can_continue": row.can_continue,
        "send_template_arguments": row.takes_template_arguments or model.format is not None,
    }
    usual |= messages_defaults(model, row) if usual["api"] == "messages" else {}
    chosen = without_nulls(**{field: value for field, value in model if field in Target.model_fields})
    named = {"provider": provider, "model": served_as} | ({} if model.task == "chat" else {"api": model.task})
    return Target.model_validate(usual | without_nulls(**found) | chosen | named)


def record_of(target: Target, body: JsonObject, encoded: bytes) -> SentRequest:
    """The digest is of the body without its secrets, which is all that can be written again."""
    kept = _without_secrets(target.extra_body)
    if kept != target.extra_body:
        encoded = to_json(body | {name: kept[name] for name in kept if body.get(name) == target.extra_body[name]})
        target = target.model_copy(update={"extra_body": kept})
    return SentRequest(target=target.model_dump(mode="json", exclude_defaults=True), sha256=sha256(encoded).hexdigest())


def secrets_in(model: UpstreamModel) -> list[str]:
    """The credentials that may be written in the config itself, and not in variables."""
    queries = (pair for address in model.upstream for pair in parse_qsl(urlsplit(address).query))
    in_addresses = [value for name, value in queries if "version" not in name]
    return [*in_addresses, *_secrets(model.headers), *_secrets(model.extra_body)]


def _secrets(value: Any, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _secrets(item, is_secret or bool(_SECRET_NAME.search(name)))
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item, is_secret)
    elif is_secret and isinstance(value, str):
        yield value


def _without_secrets(value: Any, is_secret: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            name: _without_secrets(item, is_secret or bool(_SECRET_NAME.search(name))) for name, item in value.items()
        }
    if isinstance(value, list):
        return [_without_secrets(item, is_secret) for item in value]
    return WITHHELD if is_secret and isinstance(value, str) else value
