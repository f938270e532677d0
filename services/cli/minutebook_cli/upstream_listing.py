"""The models of the server that `--upstream` names."""

import asyncio
import os
from dataclasses import replace
from urllib.parse import urlsplit

from minutebook_events.errors import Refusal
from minutebook_formats.upstream.model_list import ListedModel
from minutebook_formats.upstream.providers import provider_of
from minutebook_settings import ConfigError, Models, UpstreamModel
from minutebook_worker.engines.upstream.recognition.inspectors import INSPECTORS, recognise
from minutebook_worker.engines.upstream.recognition.server import Server, server_at

_PATIENCE = 15.0
_LONGEST_NAME = 256


def upstream_models(url: str, api_key_env: str | None) -> Models:
    """Chat models come first, so that one of them is the default."""
    try:
        url = url if urlsplit(url).path.strip("/") else f"{url.rstrip('/')}/v1"
        model = UpstreamModel(upstream=(url,), api_key_env=api_key_env)
    except ValueError:
        raise ConfigError("--upstream must be an address such as http://127.0.0.1:8000/v1, with no password.") from None
    if api_key_env and not os.environ.get(api_key_env):
        raise ConfigError(f"--api-key-env names {api_key_env}, which is not set.")
    listed = sorted(asyncio.run(_list(model)), key=lambda each: each.likely_kind != "chat")
    names = {each.id for each in listed}
    return {each.id: _settings_for(each, model, names) for each in listed}


def _settings_for(listed: ListedModel, model: UpstreamModel, names: set[str]) -> UpstreamModel:
    short = listed.id.removeprefix("models/").removesuffix(":latest")  # Gemini and Ollama take either form.
    changes: dict[str, object] = {"aliases": (short,) if short and short not in names else ()}
    if listed.likely_kind in ("embed", "rerank"):
        changes["task"] = listed.likely_kind
    if provider_of(model):  # A vendor may list hundreds, and this saves fetching the list again for each.
        changes["context_length"] = listed.context_length
        changes |= {} if "task" in changes else {"max_output_tokens": listed.max_output_tokens}
    return model.model_copy(update=changes)


async def _list(model: UpstreamModel) -> list[ListedModel]:
    async with server_at("--upstream", model, model.upstream[0], _PATIENCE) as server:
        url = server.models_url
        try:
            if (listed := await server.models()) is None:
                raise ConfigError(f"{url} did not answer with a list of models. Is it an OpenAI-compatible server?")
            if not (listed := [each for each in listed if len(each.id) <= _LONGEST_NAME]):
                raise ConfigError(f"The upstream at {url} lists no models.")
        except Refusal as refusal:
            raise ConfigError(_explain(refusal, url)) from None
        try:
            return await _with_kinds(server, model, listed)
        except Refusal:
            return listed


async def _with_kinds(server: Server, model: UpstreamModel, listed: list[ListedModel]) -> list[ListedModel]:
    if not (inspector := INSPECTORS.get(provider_of(model) or await recognise(server, listed) or "")):
        return listed
    return [replace(each, kind=await inspector(each.id, model).kind(server) or each.kind) for each in listed]


def _explain(refusal: Refusal, url: str) -> str:
    if (status := refusal.problem.upstream_status) is None:
        return f"Cannot reach the upstream at {url}. {refusal}"
    advice = " Name the variable with its key in --api-key-env." if status in (400, 401, 403) else ""
    return f"The upstream answered {status} to GET {url}.{advice}"
