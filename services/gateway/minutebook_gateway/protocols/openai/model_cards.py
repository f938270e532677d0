"""A model as the lists of models show it, with OpenAI's fields and Anthropic's."""

from datetime import UTC, datetime

from minutebook_events.base import JsonObject
from minutebook_gateway.core.gateway import Gateway

_STARTED = datetime.now(UTC).replace(microsecond=0)


def model_card(gateway: Gateway, name: str) -> JsonObject:
    length = gateway.context_length(name)
    openai = {"id": name, "object": "model", "created": int(_STARTED.timestamp()), "owned_by": "minutebook"}
    openai["task"] = gateway.settings.models[name].task
    anthropic = {"type": "model", "display_name": name, "created_at": _STARTED, "lifecycle": "active"}
    return {**openai, **anthropic, "max_model_len": length, "context_length": length, "max_input_tokens": length}
