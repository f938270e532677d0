"""A server's list of its models, in any of the shapes that servers give it."""

import re
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from minutebook_events.base import JsonObject

Kind: TypeAlias = Literal["chat", "embed", "rerank", "other"]

_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")
_TYPES: dict[str, Kind] = {
    **dict.fromkeys(("chat", "llm", "vlm"), "chat"),
    **dict.fromkeys(("embedding", "embeddings"), "embed"),
    **dict.fromkeys(("image", "audio", "video", "transcribe", "moderation", "language"), "other"),
    "rerank": "rerank",
}
_NAMES: dict[Kind, str] = {
    "rerank": r"rerank|cross-encoder",
    "embed": r"embed|minilm|mpnet|(^|[/-])(bge|gte|e5)([-:]|$)",
    "other": r"whisper|tts|dall-e|moderation|guard|transcribe|realtime|audio|image|sora|veo|ocr|babbage|davinci",
}


@dataclass(frozen=True)
class ListedModel:
    id: str
    owner: str | None = None
    kind: Kind | None = None
    """As the server states it."""
    context_length: int | None = None
    max_output_tokens: int | None = None
    is_like_vllm: bool = False

    @property
    def likely_kind(self) -> Kind:
        named = (kind for kind, pattern in _NAMES.items() if re.search(pattern, self.id, re.IGNORECASE))
        return self.kind or next(named, "chat")


def listed_models(answer: Any) -> list[ListedModel] | None:
    """None if this is not a list of models. Together's is a bare array, and Ollama's is null when it is empty."""
    cards = answer.get("data", False) if isinstance(answer, dict) else answer
    if cards is None and answer:
        return []
    if not isinstance(cards, list):
        return None
    return [_model(card) for card in cards if isinstance(card, dict) and isinstance(card.get("id"), str) and card["id"]]


def card_named(models: list[ListedModel], name: str) -> ListedModel | None:
    return next((each for each in models if each.id in (name, f"{name}:latest", f"models/{name}")), None)


def token_count(*values: Any) -> int | None:
    """The first of the values that can be a number of tokens."""
    return next((value for value in values if type(value) is int and 0 < value < 2**31), None)


def value_at(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _model(card: JsonObject) -> ListedModel:
    can_chat = value_at(card, "capabilities", "completion_chat")
    return ListedModel(
        id=card["id"],
        owner=card["owned_by"] if isinstance(card.get("owned_by"), str) else None,
        kind="chat" if can_chat else _TYPES.get(str(card.get("type"))),
        context_length=token_count(*map(card.get, _CONTEXT_FIELDS), value_at(card, "meta", "n_ctx")),
        is_like_vllm="max_model_len" in card,
        max_output_tokens=token_count(
            card.get("max_completion_tokens"),
            value_at(card, "top_provider", "max_completion_tokens"),
            card.get("max_tokens") if "max_input_tokens" in card else None,
        ),
    )
