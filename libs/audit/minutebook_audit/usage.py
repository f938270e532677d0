"""Tokens and cost by day, account, person and model."""

from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import date

from pydantic import Field

from minutebook_audit.context import AuditContext
from minutebook_audit.escaping import csv_line
from minutebook_audit.selection import ChatSelection, Name, OwnerSelection
from minutebook_events.base import Value
from minutebook_views.audit_filter import AuditFilter
from minutebook_views.parameters import SqlParameters
from minutebook_views.search_index import without_nul

_NEXT_DAY = "select min(day) from completions where day >= $1 and day <= $2"
_OF_A_DAY = """
    select totals.*, (
        select name from chat_people p join chat_facts f using (chat_id)
        where p.person_id = totals.person_id and f.account_id = totals.account_id and name is not null limit 1
    ) as person from (
        select day, account_id, person_id, model, count(*) as completions, sum(input_tokens) as input_tokens,
            sum(output_tokens) as output_tokens, sum(cached_tokens) as cached_tokens,
            sum(reasoning_tokens) as reasoning_tokens, bool_or(estimated) as estimated, sum(cost::numeric) as cost,
            sum(cache_write_tokens) as cache_write_tokens, count(*) - count(cost) as unpriced
        from completions c join chat_facts f using (chat_id) left join chat_people p using (chat_id, reply_id)
        where {condition} group by day, account_id, person_id, model
    ) totals order by account_id, person_id nulls first, model
"""


class UsageQuery(OwnerSelection):
    model: Name | None = None
    since: date | None = None
    until: date | None = None


class UsageRow(Value):
    """A name is None once it has been erased. Days are in UTC."""

    day: date
    account_id: str
    account: str | None
    person_id: str | None
    person: str | None
    model: str
    completions: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    estimated: bool = Field(description="Some count comes from the length of a text.")
    cost: float | None = Field(description="Of the completions that had a price. None if none had.")
    cache_write_tokens: int
    unpriced: int = Field(description="How many of the completions had no price.")


async def usage(audit: AuditContext, request: UsageQuery) -> AsyncIterator[UsageRow]:
    """Returns everyone's usage for admins and auditors, and otherwise the caller's.

    Any refusal precedes the first row.
    """
    whose = ChatSelection(account=request.account, person=request.person)
    chats = await audit.selection_filter(whose, roles_that_see_all=("admin", "auditor"))
    await audit.queries.catch_up()
    return _day_by_day(audit, request, chats)


async def _day_by_day(audit: AuditContext, request: UsageQuery, chats: AuditFilter) -> AsyncIterator[UsageRow]:
    start, end = request.since or date.min, request.until or date.max
    while day := (await audit.queries.fetch(_NEXT_DAY, start, end))[0][0]:
        given = SqlParameters()
        condition = f"day = {given(day)} and {_condition(request, chats, given)}"
        for row in await audit.queries.fetch(_OF_A_DAY.format(condition=condition), *given):
            yield UsageRow(account=audit.name_of(row["account_id"]), **row)
        start = date.fromordinal(day.toordinal() + 1)


def _condition(request: UsageQuery, chats: AuditFilter, given: SqlParameters) -> str:
    """Builds the SQL condition. In a chat that several people share, a person is charged only their own replies."""
    terms = [replace(chats, person_id=None).condition(given)]
    if chats.person_id:
        ids = given(chats.person_ids)
        named = f"select chat_id, split_part(reply_id, ' ', 1) from chat_people where person_id = any({ids})"
        terms.append(f"((c.chat_id, c.reply_id) in ({named}) or account_id = any({given(chats.namesakes)}))")
    if request.model:
        terms.append(f"model = {given(without_nul(request.model))}")
    return " and ".join(terms)


async def as_json(rows: AsyncIterator[UsageRow]) -> AsyncIterator[str]:
    yield '{"data":['
    separator = ""
    async for row in rows:
        yield separator + row.model_dump_json()
        separator = ","
    yield "]}\n"


async def as_csv(rows: AsyncIterator[UsageRow]) -> AsyncIterator[str]:
    yield "\ufeff" + csv_line(UsageRow.model_fields)
    async for row in rows:
        yield csv_line(dict(row).values())
