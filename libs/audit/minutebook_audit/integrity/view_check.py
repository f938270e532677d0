"""Compares every table of the views with one freshly folded from the log, at one and the same sequence."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json
from sqlalchemy import text

from minutebook_audit.integrity.chains import is_tombstone
from minutebook_audit.integrity.fold import fold, fold_within
from minutebook_audit.integrity.inspection import Inspection
from minutebook_audit.integrity.mirror import SYSTEM
from minutebook_audit.integrity.report import MOST_LISTED, Finding
from minutebook_audit.integrity.scratch import Scratch
from minutebook_audit.integrity.stores import Stores
from minutebook_views.bulk import Connection, bare
from minutebook_views.queries import hold_tables

_NOT_COMPARED = {"alembic_version", "owed_purges", "entries"}  # The walk itself compares the mirror's entries.
_TRIES, _CATCH_UP_WAIT = 4, 10.0
_COLUMNS = """
    select attname, exists (select from pg_index where indrelid = attrelid and indisprimary and attnum = any(indkey))
    from pg_attribute where attrelid = to_regclass($1) and attnum > 0 and not attisdropped order by attnum
"""


class ViewCheck:
    def __init__(self, stores: Stores, inspection: Inspection, scratch: Scratch) -> None:
        self._stores, self._inspection, self._scratch = stores, inspection, scratch

    async def findings(self) -> list[Finding]:
        """An erasure that is under way has taken its key already, so the two folds differ until both have passed it."""
        for _ in range(_TRIES):
            await fold(self._inspection, self._inspection.mirrored, self._scratch)
            findings = await self._compared()
            erased = await self._erasures_ahead() if findings else {}
            if not erased:
                break
            await self._wait_for_projector(max(erased.values()))
        return [finding for finding in findings if finding.subject not in erased]

    async def _compared(self) -> list[Finding]:
        inspection, scratch, findings = self._inspection, self._scratch, list[Finding]()
        async with scratch.database.transaction(snapshot=True) as session:
            await hold_tables(session, f"{scratch.live}.position")
            await inspection.look(await session.scalar(text(f"select sequence from {scratch.live}.position")) or 0)
            connection = await bare(session)
            await fold_within(inspection, inspection.mirrored, session)
            tables = [] if inspection.has_found_damage else sorted(set(scratch.tables) - _NOT_COMPARED)
            for table in tables:
                findings += await self._differing_rows(connection, table)
        return findings

    async def _differing_rows(self, connection: Connection, table: str) -> list[Finding]:
        live, fresh = f"{self._scratch.live}.{table}", f"{self._scratch.schema}.{table}"
        columns = dict(map(tuple, await connection.fetch(_COLUMNS, fresh)))
        if not set(columns) <= {name for name, _ in await connection.fetch(_COLUMNS, live)}:
            return [Finding(store="views", kind="missing", message=f"The table {table} is gone, or lacks a column.")]
        names = [name for name, is_key in columns.items() if is_key or name in ("chat_id", "subject", "sequence")]
        label = ", ".join(f"'{name}', \"{name}\"" for name in names)
        whole = ", ".join(f'"{name}"' for name in columns)
        rows = (
            f"select json_build_object({label})::text as label, sha256(convert_to(row({whole})::text, 'utf8')) as hash"
        )
        query = (
            f"select distinct coalesce(fresh.label, live.label) from ({rows} from {live}) live"
            f" full join ({rows} from {fresh}) fresh using (hash)"
            f" where live.label is null or fresh.label is null limit {MOST_LISTED}"
        )
        found = (self._finding(table, from_json(label)) for (label,) in await connection.fetch(query))
        return [finding for finding in found if finding.subject != SYSTEM or table != "content_keys"]

    def _finding(self, table: str, row: Mapping[str, Any]) -> Finding:
        chat_id = row.get("chat_id") or (row.get("id") if table == "chats" else None)
        return Finding(
            store="mirror" if table == "content_keys" else "views",
            kind="disagrees",
            message=f"The table {table} disagrees with the log, at {', '.join(f'{k} {v}' for k, v in row.items())}.",
            subject=f"chat.{chat_id}" if chat_id else row.get("subject"),
            sequence=row.get("sequence"),
        )

    async def _erasures_ahead(self) -> dict[str, int]:
        record = self._stores.record
        return {
            raw.subject: raw.sequence
            async for batch in record.batches(after=self._inspection.reached, until=await record.end())
            for raw in batch
            if raw.data and is_tombstone(await self._stores.whole(raw))
        }

    async def _wait_for_projector(self, sequence: int) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_WAIT / _TRIES):
                while (await self._stores.mirror.position())[0] < sequence:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
