"""The models to serve when no config file names any."""

from pathlib import Path

from minutebook_cli.terminal import note
from minutebook_settings import DEFAULT_CHECKPOINT, LocalModel, Models, Settings


def with_models(
    settings: Settings, checkpoint: str | None = None, upstream: str | None = None, api_key_env: str | None = None
) -> Settings:
    if settings.models:
        if checkpoint or upstream:
            note("The configuration names its own models, so --model and --upstream are ignored.")
        return settings
    models = _local(checkpoint or DEFAULT_CHECKPOINT) if checkpoint or not upstream else {}
    if upstream:
        from minutebook_cli.upstream_listing import upstream_models  # It loads much of the worker.

        models |= {name: model for name, model in upstream_models(upstream, api_key_env).items() if name not in models}
    first = next(iter(models))
    models[first] = models[first].model_copy(update={"aliases": (*models[first].aliases, "*")})
    return settings.model_copy(update={"models": models})


def _local(checkpoint: str) -> Models:
    folder = Path(checkpoint).expanduser()
    if folder.is_dir():
        return {folder.resolve().name or checkpoint: LocalModel(checkpoint=str(folder.resolve()))}
    return {checkpoint: LocalModel(checkpoint=checkpoint)}
