"""`minutebook replay`."""

import math
import sys

from minutebook_audit.looks import Slips
from minutebook_audit.replay import documents
from minutebook_audit.replay.opening import open_chat
from minutebook_audit.replay.prompts import prompt_of, with_text
from minutebook_audit.replay.rerun import rerun as run_again
from minutebook_audit.replay.timeline import Past, Point, point
from minutebook_cli.commands.flags import Config, Data, Json
from minutebook_cli.errors import CommandError
from minutebook_cli.record import replaying
from minutebook_cli.record.desk import at_the_record
from minutebook_cli.record.host import Host
from minutebook_cli.terminal import harmless_json, print_json
from minutebook_events.audit.looks import Who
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
        reason: Why you look. It is recorded with your name.
    """
    if live + prompt + rerun > 1:
        raise CommandError("Choose one of --live, --prompt and --rerun.")
    if (model and not rerun) or (completion and not (prompt or rerun)):
        raise CommandError("--model goes with --rerun, and --completion with --prompt or --rerun.")
    if not 0 < speed < math.inf:
        raise CommandError("--speed must be a number above 0.")

    async def show(host: Host, slips: Slips) -> None:
        until = point(at)
        past = await open_chat(host.log, Who(host.actor), chat, "rerun" if rerun else "replay", reason, slips)
        if prompt:
            shown = await with_text(host.log, await prompt_of(past, completion, until))
            _print(shown) if as_json else replaying.show_prompt(shown)
        elif rerun:
            compared = await run_again(past, completion, model, until)
            _print(compared) if as_json else replaying.show_rerun(compared)
        else:
            await (_as_json if as_json else replaying.tell)(past, until, speed if live else None)

    at_the_record(load(config=config, data=data), show)


async def _as_json(past: Past, until: Point, speed: float | None) -> None:
    if speed:
        async for line in documents.live(past, until, speed):
            _print(line)
    else:
        async for piece in documents.whole(past, until):
            sys.stdout.write(harmless_json(piece.decode()))


def _print(value: object) -> None:
    print_json(value, indent=None)
