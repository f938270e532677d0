"""What some servers say of a model outside their list. The findings are fields of Target."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from minutebook_events.base import JsonObject
from minutebook_formats.upstream.model_list import Kind, ListedModel, listed_models, token_count, value_at
from minutebook_formats.upstream.ollama.context_size import SMALLEST_CONTEXT
from minutebook_formats.upstream.ollama.request import RENDER_ONLY, rendered_text
from minutebook_formats.upstream.providers import PROVIDERS
from minutebook_settings import UpstreamModel
from minutebook_worker.engines.upstream.recognition.server import Server

_OLLAMA_REFUSES_LONG_PROMPTS_FROM = (0, 12, 6)
_OLLAMA_SMALLEST_DEFAULT = 4096
_LAST_WORDS = "and so"


class Inspector:
    changes = False
    """Whether `refresh` has anything to say."""

    def __init__(self, name: str, model: UpstreamModel) -> None:
        self._name, self._model = name, model

    async def describe(self, server: Server) -> JsonObject | None:
        """What stays the same while the server runs. None if the server cannot say yet."""
        return {}

    async def refresh(self, server: Server) -> JsonObject:
        """What changes as the server loads and unloads models. It is asked before each completion."""
        return {}

    async def kind(self, server: Server) -> Kind | None:
        return None


class LlamaCppInspector(Inspector):
    async def describe(self, server: Server) -> JsonObject:
        """The model's name matters only to a server with several, which would otherwise load it to answer."""
        props = await server.ask(f"/props?model={quote(self._name, safe='')}&autoload=false")
        if not isinstance(props, dict):
            return {}
        abilities = props.get("chat_template_caps")
        takes_tools = value_at(abilities, "supports_tools"), value_at(abilities, "supports_tool_calls")
        return {
            "context_length": token_count(value_at(props, "default_generation_settings", "n_ctx")),
            "reads": () if value_at(props, "modalities", "vision") is False else None,
            "takes_tools": False not in takes_tools,
        }


class LmStudioInspector(Inspector):
    changes = True

    async def refresh(self, server: Server) -> JsonObject:
        """It drops the middle of a long chat, and no request can tell it not to."""
        card = await self._card(server)
        length = token_count(
            card.get("loaded_context_length"), self._model.context_length, card.get("max_context_length")
        )
        return {"context_length": length, "cuts_prompts_at": length, "reads": () if card.get("type") == "llm" else None}

    async def kind(self, server: Server) -> Kind | None:
        return next((each.kind for each in listed_models([await self._card(server)]) or ()), None)

    async def _card(self, server: Server) -> JsonObject:
        cards = _objects(value_at(await server.ask("/api/v0/models"), "data"))
        return next((card for card in cards if card.get("id") == self._name), {})


class OllamaInspector(Inspector):
    changes = True
    _own_size: int | None = None
    _continuing: JsonObject | None = None

    async def describe(self, server: Server) -> JsonObject | None:
        if not isinstance(shown := await self._show(server), dict):
            return None
        family = value_at(shown, "model_info", "general.architecture")
        limit = token_count(value_at(shown, "model_info", f"{family}.context_length"))
        own_size = re.search(r"^num_ctx\s+(\d{1,9})$", str(shown.get("parameters")), re.MULTILINE)
        self._own_size, self._continuing = int(own_size[1]) if own_size else None, None
        fixed = token_count(value_at(self._model.extra_body, "options", "num_ctx"))
        found: JsonObject = {"context_length": fixed or limit, "thinks_in_levels": family in ("gptoss", "gpt-oss")}
        if isinstance(can := shown.get("capabilities"), list):
            found |= {"reads": ("images",) * ("vision" in can), "takes_tools": "tools" in can}
            found |= {"can_think": "thinking" in can}
        if (0, 0, 0) < await _ollama_version(server) < _OLLAMA_REFUSES_LONG_PROMPTS_FROM:
            found["cuts_prompts_at"] = fixed or self._model.context_length or limit
        return found

    async def refresh(self, server: Server) -> JsonObject:
        if self._model.task != "chat":
            return {}
        running = _objects(value_at(await server.ask("/api/ps"), "models"))
        names = (self._name.lower(), f"{self._name.lower()}:latest")
        loaded = token_count(
            *(each.get("context_length") for each in running if str(each.get("name")).lower() in names)
        )
        is_unknown = self._continuing is None and self._model.can_continue is None and not self._model.api
        if is_unknown and (loaded or server.may_load):
            self._continuing = await self._how_it_continues(server, loaded or self._own_size or SMALLEST_CONTEXT)
        found = {"least_context": loaded or self._own_size} | (self._continuing or {})
        if self._model.api:  # Only its own API takes a size.
            size = loaded or self._own_size or self._model.context_length or _OLLAMA_SMALLEST_DEFAULT
            found |= {"context_length": size, "cuts_prompts_at": size}
        return found

    async def kind(self, server: Server) -> Kind | None:
        can = value_at(await self._show(server), "capabilities")
        if not isinstance(can, list):
            return None
        return "chat" if "completion" in can else "embed" if "embedding" in can else "other"

    async def _show(self, server: Server) -> Any:
        return await server.ask("/api/show", {"model": self._name})

    async def _how_it_continues(self, server: Server, size: int) -> JsonObject:
        """That depends on the model's template, which Ollama applies only to a loaded model."""
        own = {name: value for name, value in self._model.extra_body.items() if name in ("options", "keep_alive")}
        trial = own | {
            "model": self._name,
            "messages": [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": _LAST_WORDS}],
            "options": own.get("options", {}) | {"num_ctx": size, "num_predict": 1},
            "stream": False,
        }
        text = rendered_text(await server.ask("/api/chat", trial | RENDER_ONLY))
        return {"can_continue": text.endswith(_LAST_WORDS), "shows_prompts": True} if text else {}


INSPECTORS: dict[str, type[Inspector]] = {
    "llama.cpp": LlamaCppInspector,
    "lmstudio": LmStudioInspector,
    "ollama": OllamaInspector,
}


async def recognise(server: Server, models: Sequence[ListedModel]) -> str | None:
    """The provider that a server says it is."""
    owners = {model.owner for model in models}
    if named := next((name for name, row in PROVIDERS.items() if row.owned_by and row.owned_by in owners), None):
        return named
    if any(model.context_length for model in models) or not await _ollama_version(server):
        return None
    # Ollama names each model's publisher as its owner. Other servers imitate its version, but not its details.
    if not models or "library" in owners:
        return "ollama"
    return "ollama" if value_at(await server.ask("/api/show", {"model": models[0].id}), "model_info") else None


async def _ollama_version(server: Server) -> tuple[int, ...]:
    version = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", str(value_at(await server.ask("/api/version"), "version")))
    return tuple(map(int, version.groups())) if version else ()


def _objects(value: Any) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
