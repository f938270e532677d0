"""`minutebook replay`."""

import math
import sys

from minutebook_audit.looks import PendingLooks
from minutebook_audit.replay import as_json
from minutebook_audit.replay.access import open_chat
from minutebook_audit.replay.prompts import prompt_of, with_rendered_text
from minutebook_audit.replay.rerun import rerun as run_again
from minutebook_audit.replay.timeline import ChatTimeline, TimelinePoint, parse_point
from minutebook_cli.commands.flags import Config, Data, Json
from minutebook_cli.direct import replay_output
from minutebook_cli.direct.audit_context import run_with_stores_and_views
from minutebook_cli.direct.host import HostSession
from minutebook_cli.errors import CommandError
from minutebook_cli.terminal import escape_controls_in_json, print_json
from minutebook_events.audit.looks import Principal
from minutebook_settings import load


def replay(
    chat: str,
    /,
    *,
    at: str | None = None,
    live: bool = False,
    speed: float = 1,
    prompt: bool = False,
    rerun: bool = False,
    completion: str | None = None,
    model: str | None = None,
    reason: str | None = None,
    as_json: Json = False,
    config: Config = None,
    data: Data = None,
) -> None:
    """Print a chat from the log alone: every event, with who and when.

    Args:
        chat: The chat's id.
        at: An event's number, or a time such as 2030-01-31T09:30:00Z. Stop there, and show the chat as it stood.
        live: Play the output at its recorded pace.
        speed: How many times faster to play it.
        prompt: Show what the model was given for one completion.
        rerun: Run one completion again, and show the difference.
        completion: The completion, or its reply, for --prompt and --rerun; the last unless set.
        model: Another model for --rerun.
        reason: Why you are reading it. This is recorded with your name.
    """
    if live + prompt + rerun > 1:
        raise CommandError("Choose one of --live, --prompt and --rerun.")
    if (model and not rerun) or (completion and not (prompt or rerun)):
        raise CommandError("--model goes with --rerun, and --completion with --prompt or --rerun.")
    if not 0 < speed < math.inf:
        raise CommandError("--speed must be a number above 0.")

    async def show(host: HostSession, pending_looks: PendingLooks) -> None:
        until = parse_point(at)
        timeline = await open_chat(
            host.log, Principal(host.actor), chat, "rerun" if rerun else "replay", reason, pending_looks
        )
        if prompt:
            shown = await with_rendered_text(host.log, await prompt_of(timeline, completion, until))
            _print(shown) if as_json else replay_output.show_prompt(shown)
        elif rerun:
            compared = await run_again(timeline, completion, model, until)
            _print(compared) if as_json else replay_output.show_rerun(compared)
        else:
            await (_as_json if as_json else replay_output.print_replay)(timeline, until, speed if live else None)

    run_with_stores_and_views(load(config=config, data=data), show)


async def _as_json(timeline: ChatTimeline, until: TimelinePoint, speed: float | None) -> None:
    if speed:
        async for line in as_json.replay_stream(timeline, until, speed):
            _print(line)
    else:
        async for piece in as_json.replay_document(timeline, until):
            sys.stdout.write(escape_controls_in_json(piece.decode()))


def _print(value: object) -> None:
    print_json(value, indent=None)
