"""`minutebook export` and `usage`."""

import sys
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, BinaryIO

from cyclopts import Parameter

from minutebook_audit import usage as spending
from minutebook_audit.desk import Desk
from minutebook_audit.export import exporting
from minutebook_audit.export.formats import SUFFIXES, Format
from minutebook_audit.integrity.files import new_private_file
from minutebook_cli.commands.flags import Config, Data, Json
from minutebook_cli.desk import Account, Model, Person, Reason, Since, Until, asked, at_the_desk, print_json
from minutebook_cli.errors import CommandError
from minutebook_cli.terminal import harmless_json, note, print_table
from minutebook_settings import load

_HEADINGS = ("DAY", "ACCOUNT", "PERSON", "MODEL", "COMPLETIONS", "INPUT", "OUTPUT", "COST")
_ROWS_AT_ONCE = 1000


def export(
    chat: str | None = None,
    /,
    *,
    account: Account = None,
    person: Person = None,
    model: Model = None,
    since: Since = None,
    until: Until = None,
    text: str | None = None,
    format: Format | None = None,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    reason: Reason = "",
    as_json: Json = False,
    config: Config = None,
    data: Data = None,
) -> None:
    """Export chats: all of them, unless flags narrow it.

    Args:
        chat: One chat's id.
        text: Only chats that hold all these words.
        format: jsonl, which `verify` can check, unless the output's name ends in .csv or .md.
        output: A new file, which only you can read. Without it, the export is printed.
    """
    suffixed = next((name for name, suffix in SUFFIXES.items() if output and output.suffix.lower() == suffix), None)
    narrowed = {"chat": chat, "account": account, "person": person, "model": model, "since": since, "until": until}
    wanted = asked(exporting.Export, text=text, format=format or suffixed, reason=reason, **narrowed)
    if as_json and not output and wanted.format != "jsonl":
        raise CommandError(f"--json cannot go with --format {wanted.format}, unless the export goes to --output.")
    settings = load(config=config, data=data)

    async def write(desk: Desk) -> int:
        with _opened(output) as file:
            return sum([file.write(chunk) async for chunk in await exporting.export(desk, wanted, settings)])

    size = at_the_desk(settings, write, "Exporting chats")
    if output and as_json:
        print_json({"file": output, "format": wanted.format, "bytes": size})
    elif output:
        note(f"Wrote {size:,} bytes to {output}.")


def _opened(output: Path | None) -> AbstractContextManager[BinaryIO]:
    if output and output.exists():
        raise CommandError(f"{output} exists already.")
    if output and not output.parent.is_dir():
        raise CommandError(f"There is no folder {output.parent}.")
    return new_private_file(output) if output else nullcontext(sys.stdout.buffer)


def usage(
    *,
    account: Account = None,
    person: Person = None,
    model: Model = None,
    since: Since = None,
    until: Until = None,
    csv: Annotated[bool, Parameter(help="Print CSV.", show_default=False)] = False,
    as_json: Json = False,
    config: Config = None,
    data: Data = None,
) -> None:
    """Show tokens and cost by day, account, person and model."""
    if csv and as_json:
        raise CommandError("Choose one of --csv and --json.")
    query = asked(spending.UsageQuery, account=account, person=person, model=model, since=since, until=until)

    async def show(desk: Desk) -> None:
        rows = await spending.usage(desk, query)
        if csv or as_json:
            async for piece in (spending.as_csv if csv else spending.as_json)(rows):
                sys.stdout.buffer.write(harmless_json(piece).encode())
        else:
            await _tabulate(rows)

    at_the_desk(load(config=config, data=data), show)


async def _tabulate(rows: AsyncIterator[spending.Spending]) -> None:
    table: list[tuple[object, ...]] = []
    totals: list[float] = [0, 0, 0, 0]
    async for row in rows:
        counts = row.completions, row.input_tokens, row.output_tokens
        totals = [total + count for total, count in zip(totals, (*counts, row.cost or 0), strict=True)]
        whose = row.account or row.account_id, row.person or row.person_id
        table.append((row.day, *whose, row.model, *counts, None if row.cost is None else f"{row.cost:.4f}"))
        if len(table) == _ROWS_AT_ONCE:
            print_table(_HEADINGS, table)
            table = []
    print_table(_HEADINGS, [*table, ("total", "", "", "", *totals[:3], f"{totals[3]:.4f}")])
