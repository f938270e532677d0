"""`minutebook usage`."""

import sys
from collections.abc import AsyncIterator
from typing import Annotated

from cyclopts import Parameter

from minutebook_audit import usage as spending
from minutebook_audit.context import AuditContext
from minutebook_cli.commands.flags import Account, Config, Data, Json, Model, Person, Since, Until
from minutebook_cli.direct.audit_context import request_from_flags, run_with_audit_context
from minutebook_cli.errors import CommandError
from minutebook_cli.terminal import escape_controls_in_json, print_table
from minutebook_settings import load

_HEADINGS = ("DAY", "ACCOUNT", "PERSON", "MODEL", "COMPLETIONS", "INPUT", "OUTPUT", "COST")
_ROWS_AT_ONCE = 1000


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
    query = request_from_flags(
        spending.UsageQuery, account=account, person=person, model=model, since=since, until=until
    )

    async def show(audit: AuditContext) -> None:
        rows = await spending.usage(audit, query)
        if csv or as_json:
            async for piece in (spending.as_csv if csv else spending.as_json)(rows):
                sys.stdout.buffer.write(escape_controls_in_json(piece).encode())
        else:
            await _tabulate(rows)

    run_with_audit_context(load(config=config, data=data), show)


async def _tabulate(rows: AsyncIterator[spending.UsageRow]) -> None:
    table: list[tuple[object, ...]] = []
    totals: list[float] = [0, 0, 0, 0, 0]
    async for row in rows:
        counts = row.completions, row.input_tokens, row.output_tokens
        totals = [total + count for total, count in zip(totals, (*counts, row.cost or 0, row.unpriced), strict=True)]
        whose = row.account or row.account_id, row.person or row.person_id
        table.append((row.day, *whose, row.model, *counts, _cost(row.cost or 0, row.unpriced, row.completions)))
        if len(table) == _ROWS_AT_ONCE:
            print_table(_HEADINGS, table)
            table = []
    print_table(_HEADINGS, [*table, ("total", "", "", "", *totals[:3], _cost(totals[3], totals[4], totals[0]))])


def _cost(known: float, unpriced: float, completions: float) -> str:
    if not unpriced:
        return f"{known:.4f}"
    return "unpriced" if unpriced == completions else f"{known:.4f} + {unpriced:,} unpriced"
