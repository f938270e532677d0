"""The typed configuration."""

from minutebook_settings.errors import ConfigError
from minutebook_settings.loader import load
from minutebook_settings.models import DEFAULT_CHECKPOINT, LocalModel, Model, Models, UpstreamModel, find_model
from minutebook_settings.schema import GatewaySettings, NatsSettings, PostgresSettings, Settings, WorkerSettings
from minutebook_settings.stack_files import stack_file

__all__ = [
    "DEFAULT_CHECKPOINT",
    "ConfigError",
    "GatewaySettings",
    "LocalModel",
    "Model",
    "Models",
    "NatsSettings",
    "PostgresSettings",
    "Settings",
    "UpstreamModel",
    "WorkerSettings",
    "find_model",
    "load",
    "stack_file",
]
