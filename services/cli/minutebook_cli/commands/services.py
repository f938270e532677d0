"""The commands that run one service each, as `up`, compose and systemd do."""

import logging
import os
import socket
import sys
from collections.abc import Coroutine
from functools import partial
from typing import Annotated, Any

import uvloop
from cyclopts import Parameter

from minutebook_cli.admin_key import key_file, with_admin_key
from minutebook_cli.commands.flags import ApiKeyEnv, Checkpoint, Config, Data, Gateways, Host, Port, Upstream
from minutebook_cli.errors import FAILED
from minutebook_cli.models import with_models
from minutebook_cli.servers.ports import RESERVED_VARIABLE, reserve
from minutebook_cli.stack import drain_notice, quiet_start
from minutebook_cli.stack.gateway_group import run_gateways, stop_with_the_group
from minutebook_runtime.shutdown import put_off_garbage_collection
from minutebook_settings import ConfigError, LocalModel, Settings, load


def gateway(
    *,
    config: Config = None,
    data: Data = None,
    host: Host = None,
    port: Port = None,
    model: Checkpoint = None,
    upstream: Upstream = None,
    api_key_env: ApiKeyEnv = None,
    processes: Gateways = 1,
    in_group: Annotated[bool, Parameter(show=False)] = False,
) -> None:
    """Run one gateway, which serves the HTTP APIs, or several behind one port."""
    settings = load(config=config, data=data, host=host, port=port)
    if handed := os.environ.pop(RESERVED_VARIABLE, None):
        reserved = socket.socket(fileno=int(handed))
    else:
        reserved = reserve(settings.host, settings.port, "Choose another with --port.")
    _require(settings, "nats", "postgres")

    def with_named_models(loaded: Settings) -> Settings:
        # There is no default model here: a gateway publishes its models to every worker, so a guess would spread.
        if not (loaded.models or model or upstream):
            raise ConfigError("No models are named. Give --config, --model or --upstream.")
        return with_models(loaded, model, upstream, api_key_env)

    def read_again(trial: str | None) -> Settings:
        return with_admin_key(with_named_models(load(trial=trial, config=config, data=data, host=host, port=port)))[0]

    settings, key_is_new = with_admin_key(with_named_models(settings))
    if key_is_new:
        print(f"The admin key is {settings.admin_key} (kept in {key_file(settings.data)}).", flush=True)

    if processes > 1:
        flags = _as_flags(config=config, data=data, host=host, port=port)
        flags += _as_flags(model=model, upstream=upstream, api_key_env=api_key_env)
        run_gateways(processes, flags, settings.data, reserved)
        return
    if in_group:
        stop_with_the_group()
    put_off_garbage_collection()

    from minutebook_gateway.main import serve

    _run("gateway", settings, serve(settings, read_again, reserved, partial(drain_notice.announce, settings.data)))


def worker(
    *,
    config: Config = None,
    data: Data = None,
    model: tuple[str, ...] = (),
    device: str | None = None,
    nats: str | None = None,
    threads: Annotated[int | None, Parameter(show=False)] = None,
    started_for: Annotated[str | None, Parameter(show=False)] = None,
) -> None:
    """Run one worker, which runs models.

    Args:
        model: The name of a model to serve; may be repeated. Without it, every model is served.
        device: Where local models run: cpu, cuda or cuda:N.
        nats: The address of a stack on another host. Its credential goes in MINUTEBOOK_JOIN.
    """

    def read(trial: str | None = None) -> Settings:
        login = _join_settings(nats, load(join=False, config=config, data=data))
        loaded = load(trial=trial or started_for, config=config, data=data, nats=login)
        return _with_threads(loaded, threads) if threads else loaded

    _require(settings := read(), "nats")

    from minutebook_worker.main import serve

    _run("worker", settings, serve(settings, read, model, device, partial(drain_notice.announce, settings.data)))


def projector(*, config: Config = None, data: Data = None) -> None:
    """Run one projector, which folds the log into Postgres."""
    settings = load(config=config, data=data)
    _require(settings, "nats", "postgres")

    from minutebook_projector.main import serve

    _run("projector", settings, serve(settings))


def tools(*, config: Config = None, data: Data = None) -> None:
    """Run one tools service, which runs tools and guardrails."""

    def read(trial: str | None = None) -> Settings:
        return load(trial=trial, config=config, data=data)

    _require(settings := read(), "nats")

    from minutebook_tools.main import serve

    _run("tools", settings, serve(settings, read, partial(drain_notice.announce, settings.data)))


def migrate(*, config: Config = None, data: Data = None) -> None:
    """Bring the Postgres tables up to date."""
    settings = load(config=config, data=data)
    _require(settings, "postgres")

    from minutebook_views import migrations

    _run("migrate", settings, migrations.migrate(settings.postgres.url))


def _as_flags(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value is not None]


def _require(settings: Settings, *servers: str) -> None:
    for server in servers:
        if not getattr(settings, server).url:
            raise ConfigError(f"No stack is running in {settings.data}, and {server}.url is not set.")


def _join_settings(url: str | None, settings: Settings) -> dict[str, Any]:
    login: dict[str, Any] = {"url": url} if url else {}
    if credential := os.environ.get("MINUTEBOOK_JOIN"):
        from minutebook_cli.join import nats_settings_from

        login |= nats_settings_from(credential, settings.data)
    return login


def _with_threads(settings: Settings, threads: int) -> Settings:
    """Applies the thread count that `up` passes as a flag. In the model's settings, it would reach other hosts too."""
    models = {
        name: model.model_copy(update={"threads": threads}) if isinstance(model, LocalModel) else model
        for name, model in settings.models.items()
    }
    return settings.model_copy(update={"models": models})


def _run(role: str, settings: Settings, service: Coroutine[Any, Any, None]) -> None:
    from minutebook_runtime.concurrency import describe_without_message
    from minutebook_runtime.telemetry import logs, tracing

    logs.start_logging(role, settings.monitoring)
    quiet_start.follow_quiet_start(settings.data)
    try:
        with tracing.export_spans(role):
            uvloop.run(service)
    except ConfigError:
        raise
    except Exception as error:
        logging.getLogger(__name__).critical("Crashed with %s", describe_without_message(error))
        sys.exit(FAILED)
