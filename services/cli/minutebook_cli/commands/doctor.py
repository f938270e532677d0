"""`minutebook doctor`."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from minutebook_cli.commands.flags import ApiKeyEnv, Checkpoint, Config, Data, Json, Port, Upstream
from minutebook_cli.doctor.finding import Finding, fault, ok
from minutebook_cli.doctor.run_checks import run_all_checks
from minutebook_cli.errors import CommandError
from minutebook_cli.models import with_models
from minutebook_cli.stack.process_file import ProcessFile
from minutebook_cli.terminal import print_json, terminal_safe
from minutebook_runtime.telemetry import tracing
from minutebook_settings import ConfigError, Settings, load


def doctor(
    *,
    config: Config = None,
    data: Data = None,
    port: Port = None,
    model: Checkpoint = None,
    upstream: Upstream = None,
    api_key_env: ApiKeyEnv = None,
    tries_models: Annotated[bool, Parameter(name="--try", show_default=False)] = False,
    as_json: Json = False,
) -> None:
    """Check the config, the stores, this host and each upstream, and say what to do. Exits with 1 on a fault.

    Args:
        tries_models: Also hold a short conversation with each model, with a tool call and a schema. A vendor charges
            for it. If the stack is running, it goes through the gateway and is recorded.
    """
    logging.disable()  # The findings already report everything that would be logged.
    try:
        settings, has_up = _settings(config, data, port)
        settings = with_models(settings, model, upstream, api_key_env) if model or upstream else settings
        tracing.is_configured()
    except ConfigError as error:
        findings = [fault("config", str(error), "Correct that, and run this again for the other checks.")]
    else:
        source = f"{settings.config} is valid." if settings.config else "No file is named, and the settings are valid."
        findings = [
            ok("config", source),
            *asyncio.run(run_all_checks(settings, has_up=has_up, tries_models=tries_models)),
        ]
    faults = [each.check for each in findings if each.status == "fault"]
    if as_json:
        print_json({"ok": not faults, "checks": findings})
    else:
        print(_table(findings))
    if faults:
        raise CommandError(f"Faults were found in: {', '.join(dict.fromkeys(faults))}.")


def _settings(config: Path | None, data: Path | None, port: int | None) -> tuple[Settings, bool]:
    """Returns the settings, and whether `up` is running.

    A stack that was killed leaves addresses behind at which nothing listens.
    """
    own = load(join=False, config=config, data=data, port=port)
    has_up = bool(ProcessFile(own.data).running())
    return load(config=config, data=data, port=port) if has_up else own, has_up


def _table(findings: Sequence[Finding]) -> str:
    width, lines = max(len(each.check) for each in findings), []
    for each in findings:
        lines.append(f"{each.status:<7}  {each.check:<{width}}  {' '.join(each.detail.split())}")
        if each.advice:
            lines.append(f"{'':<7}  {'':<{width}}  → {each.advice}")
    return terminal_safe("\n".join(lines))
