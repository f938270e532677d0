"""The models to serve when no config file names any."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from minutebook_cli.terminal import note
from minutebook_settings import DEFAULT_CHECKPOINT, ConfigError, LocalModel, Models, Settings, UpstreamModel


class _ListedModel(BaseModel):
    id: str = Field(min_length=1, max_length=256)
    max_model_len: PositiveInt | None = None


class _ModelList(BaseModel):
    data: list[_ListedModel] | None


def with_models(
    settings: Settings, checkpoint: str | None = None, upstream: str | None = None, api_key_env: str | None = None
) -> Settings:
    if settings.models:
        if checkpoint or upstream:
            note("The configuration names its own models, so --model and --upstream are ignored.")
        return settings
    models = _local(checkpoint or DEFAULT_CHECKPOINT) if checkpoint or not upstream else {}
    if upstream:
        models |= {name: model for name, model in _upstream(upstream, api_key_env).items() if name not in models}
    first = next(iter(models))
    models[first] = models[first].model_copy(update={"aliases": ("*",)})
    return settings.model_copy(update={"models": models})


def _local(checkpoint: str) -> Models:
    folder = Path(checkpoint).expanduser()
    if folder.is_dir():
        return {folder.resolve().name or checkpoint: LocalModel(checkpoint=str(folder.resolve()))}
    return {checkpoint: LocalModel(checkpoint=checkpoint)}


def _upstream(url: str, api_key_env: str | None) -> Models:
    try:
        url = url if urlsplit(url).path.strip("/") else f"{url.rstrip('/')}/v1"
        server = UpstreamModel(upstream=(url,), api_key_env=api_key_env)
    except ValueError:
        raise ConfigError("--upstream must be an address such as http://127.0.0.1:8000/v1, with no password.") from None
    listed = _list_models(f"{server.upstream[0]}/models", _authorization(api_key_env))
    return {model.id: server.model_copy(update={"context_length": model.max_model_len}) for model in listed}


def _authorization(variable: str | None) -> dict[str, str]:
    if variable and not os.environ.get(variable):
        raise ConfigError(f"--api-key-env names {variable}, which is not set.")
    return {"Authorization": f"Bearer {os.environ[variable].strip()}"} if variable else {}


def _list_models(url: str, headers: dict[str, str]) -> list[_ListedModel]:
    import httpx2

    try:
        # Like the worker, this goes straight to the server, whatever proxy the environment names.
        with httpx2.Client(transport=httpx2.HTTPTransport(), timeout=15) as client:
            response = client.get(url, headers=headers)
    except httpx2.HTTPError as error:
        raise ConfigError(f"Cannot reach the upstream at {url}: {error}.") from None
    if not response.is_success:
        advice = " Name the variable with its key in --api-key-env." if response.status_code in (401, 403) else ""
        raise ConfigError(f"The upstream answered {response.status_code} to GET {url}.{advice}")
    try:
        listed = _ModelList.model_validate_json(response.content).data
    except ValidationError:
        raise ConfigError(f"{url} did not answer with a list of models. Is it an OpenAI-compatible server?") from None
    if not listed:
        raise ConfigError(f"The upstream at {url} lists no models.")
    return listed
