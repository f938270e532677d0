"""Carries out orders to erase. Each step can be done twice, or by two at once, so anyone can finish anyone's."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from minutebook_audit.desk import Progress, new_id, quietly
from minutebook_audit.ledger import PAGE, Ledger
from minutebook_events.audit.custody import CUSTODY, Custody, ErasureFinished, ErasureOrdered, Scope
from minutebook_events.audit.erasure import Cause, Erased, erased
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_log import Log
from minutebook_log.bodies import Bodies
from minutebook_log.endings import jobs_of
from minutebook_log.record import Subjects
from minutebook_log.stream import Conflict
from minutebook_views.audit_filter import ChatFilter

_ERASER = Actor(kind="service", id="eraser")
_AT_ONCE = 8


@dataclass
class Tally:
    erased: int = 0
    held: int = 0


def new_order(by: Actor, cause: Cause, reason: str) -> ErasureOrdered:
    """It names nothing yet."""
    return ErasureOrdered(erasure_id=new_id("erasure"), by=by, cause=cause, reason=reason)


def chats_of(scope: Scope) -> ChatFilter:
    return ChatFilter(account_id=scope.account_id, person_id=next(iter(scope.person_ids), None))


class Eraser:
    def __init__(self, log: Log, ledger: Ledger, progress: Progress = quietly) -> None:
        self._log, self._ledger, self._progress = log, ledger, progress
        self._custody = log.erasures.custody
        self.chats = Tally()

    async def custody(self) -> Custody:
        return (await self._custody.load(CUSTODY)).state or Custody()

    async def erase(self, chats: ChatFilter, why: ErasureOrdered) -> None:
        """Passes over those that are held."""
        await self._ledger.catch_up()
        chats, tally = replace(chats, erased=False), self.chats
        total = tally.erased + tally.held + await self._ledger.count(chats)
        async for page in self._ledger.pages(chats):
            ordered = await self._order([facts.scope for facts in page], why)
            tally.erased, tally.held = tally.erased + ordered, tally.held + len(page) - ordered
            self._progress(tally.erased + tally.held, total)

    async def erase_all_of(self, scope: Scope, why: ErasureOrdered) -> None:
        order = why.model_copy(update={"all_of": scope})
        await self._custody.execute(CUSTODY, order.by, order)
        await self.carry_out(order)

    async def carry_out(self, order: ErasureOrdered) -> None:
        if order.all_of:
            await self._work_through(order.all_of, order)
        for start in range(0, len(order.scopes), _AT_ONCE):
            await asyncio.gather(*(self._erase(scope, order) for scope in order.scopes[start : start + _AT_ONCE]))
        if owners := {scope.subjects[-1] for scope in order.scopes if not scope.chat_id}:
            await Bodies(self._log.bus).delete_files_of(owners)
        await self._custody.execute(CUSTODY, _ERASER, ErasureFinished(erasure_id=order.erasure_id))

    async def _order(self, scopes: Sequence[Scope], why: ErasureOrdered) -> int:
        """Gives how many of them were not held."""
        wanted = why.model_copy(update={"erasure_id": new_id("erasure"), "scopes": tuple(scopes), "all_of": None})
        custody = (await self._custody.execute(CUSTODY, why.by, wanted)).state
        if custody is None or (order := custody.orders.get(wanted.erasure_id)) is None:
            return 0
        await self.carry_out(order)
        return len(order.scopes)

    async def _work_through(self, scope: Scope, why: ErasureOrdered) -> None:
        await self.erase(chats_of(scope), why)
        if self.chats.held:
            return  # A hold that came meanwhile needs the name as well.
        belongings = await self._belongings(scope)
        for start in range(0, len(belongings), PAGE):
            await self._order(belongings[start : start + PAGE], why)
        await self.erase(chats_of(scope), why)  # Those that were made while its keys still worked.

    async def _belongings(self, scope: Scope) -> list[Scope]:
        """The account itself, and the uploads of those who came with its minted tokens."""
        if scope.person_ids:
            rows = await self._ledger.fetch(_MINTED_OWNERS, scope.person_ids, scope.account_id)
            return [Scope(person_ids=scope.person_ids, **row) for row in rows]
        owners = [subject.partition(".")[2] for subject in await self._log.keys.subjects("account.*")]
        minted = [owner for owner in owners if owner.startswith(f"{scope.account_id}-")]
        itself = [scope.account_id] if scope.takes_the_account else []
        return [Scope(account_id=scope.account_id, owner=owner) for owner in (*minted, *itself)]

    async def _erase(self, scope: Scope, order: ErasureOrdered) -> None:
        if scope.chat_id:
            await self._bury(self._log.chats, scope.chat_id, order)
        elif scope.is_account and scope.owner:
            await self._bury(self._log.folders, scope.owner, order)
            await self._bury(self._log.accounts, scope.owner, order)
        else:  # Such an owner may come back with another token, and so needs another key.
            await self._log.keys.replace(scope.subjects[-1])

    async def _bury(self, subjects: Subjects[Any, Any], id: str, order: ErasureOrdered) -> None:
        tombstone, subject = Erased(**dict(order)), subjects.subject(id)
        while True:
            try:
                loaded = await subjects.load(id)
                if loaded.tombstone or not loaded.number:
                    break
                if not (isinstance(loaded.state, Chat) and await self._end_steps(loaded.state)):
                    with suppress(Conflict):
                        await subjects.bury(id, order.by, tombstone, loaded)
                        break
            except Refusal as refusal:
                if refusal.problem != erased(subject).problem:  # Otherwise another eraser was quicker.
                    raise
        await self._log.keys.destroy(subject)
        self._log.record.forget(subject)

    async def _end_steps(self, chat: Chat) -> bool:
        """Whatever runs is stopped and recorded first, so that its usage counts. Says whether anything ran."""
        jobs = [job for reply_id in chat.active for job in jobs_of(chat, reply_id)]
        for job in jobs:
            await self._log.endings.end(job, erased("chat").problem, _ERASER)
        return bool(jobs)


_MINTED_OWNERS = """
    select distinct account_id, owner from chat_facts join chat_people using (chat_id)
    where owner <> account_id and person_id = any($1) and ($2::text is null or account_id = $2)
"""
