"""`minutebook reload`."""

import sys

import uvloop

from minutebook_cli.commands.flags import Config, Data
from minutebook_cli.direct.host import system_user
from minutebook_cli.errors import MISCONFIGURED
from minutebook_cli.reloading import ReloadOutcome, reload_as
from minutebook_cli.stack.process_file import ProcessFile
from minutebook_cli.stack.reload_requests import ReloadRequest, ask_up
from minutebook_cli.terminal import note, terminal_safe
from minutebook_events.errors import Refusal
from minutebook_settings import ConfigError, load


def reload(*, config: Config = None, data: Data = None) -> None:
    """Apply the config's models, quotas and guardrails to the running services, without ending a reply.

    Each service reads the config that it was started with. If any cannot use it, nothing changes.
    """
    try:
        settings = load(config=config, data=data)
        if up := next((each for each in ProcessFile(settings.data).running() if each.role == "up"), None):
            outcome = ask_up(up, settings.data, ReloadRequest(user=system_user(), config=settings.config))
        elif settings.nats.url:
            outcome = ReloadOutcome.of(uvloop.run(reload_as(system_user(), settings)))
        else:
            note(f"minutebook: No stack is running in {settings.data}, and nats.url is not set.")
            sys.exit(MISCONFIGURED)
    except (ConfigError, Refusal) as error:
        outcome = ReloadOutcome.of_failure(error)
    for line in outcome.lines:
        (note if outcome.status else print)(terminal_safe(line))
    sys.exit(outcome.status)
