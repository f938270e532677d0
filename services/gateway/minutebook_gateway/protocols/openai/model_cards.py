"""A model as the lists of models show it, with OpenAI's fields and Anthropic's."""

from datetime import UTC, datetime

from minutebook_events.assistants import Assistant
from minutebook_events.base import JsonObject
from minutebook_events.envelope import Actor
from minutebook_gateway.core.gateway import Gateway

_STARTED = datetime.now(UTC).replace(microsecond=0)


def model_card(gateway: Gateway, name: str) -> JsonObject:
    length = gateway.models.context_length(name)
    openai = {"id": name, "object": "model", "created": int(_STARTED.timestamp()), "owned_by": "minutebook"}
    openai["task"] = gateway.settings.models[name].task
    anthropic = {"type": "model", "display_name": name, "created_at": _STARTED, "lifecycle": "active"}
    return {**openai, **anthropic, "max_model_len": length, "context_length": length, "max_input_tokens": length}


def assistant_card(gateway: Gateway, assistant: Assistant, model: str) -> JsonObject:
    settings, created = assistant.settings, assistant.created_at.replace(microsecond=0)
    names = {"id": assistant.model_name, "display_name": settings.name, "description": settings.description}
    return model_card(gateway, model) | names | {"created": int(created.timestamp()), "created_at": created}


async def chat_cards(gateway: Gateway, actor: Actor) -> list[JsonObject]:
    """The caller's chat models, and then their assistants."""
    cards = [model_card(gateway, name) for name in gateway.quotas.models_for(actor)]
    return cards + [assistant_card(gateway, *each) for each in await gateway.turns.assistants.offered_to(actor)]
