"""Erases a chat, an account or a person, on an admin's word."""

from dataclasses import replace

from pydantic import Field

from minutebook_audit.custody.eraser import Eraser, new_order
from minutebook_audit.custody.leftovers import clear_up
from minutebook_audit.desk import Desk, check_target
from minutebook_audit.ledger import Copy
from minutebook_audit.selection import Target
from minutebook_events.audit.custody import Custody, Scope, refuse_if_held
from minutebook_events.audit.erasure import Tombstone
from minutebook_events.audit.looks import check_reason
from minutebook_events.base import Value
from minutebook_events.errors import Refusal
from minutebook_views.audit_filter import ChatFilter


class Erase(Target):
    reason: str = Field("", description="Kept in clear, for ever. Cite a ticket, and name nobody.")
    copies: bool = Field(False, description="Erase the clones and forks too, whoever owns them.")
    dry_run: bool = False


class Erasure(Value):
    dry_run: bool
    chats: int = Field(description="How many were erased, or would be.")
    account_id: str | None = Field(None, description="The account that went with them.")
    copies: list[Copy] = Field(description="Clones and forks. They stay, unless `copies` was set.")
    tombstone: Tombstone | None = Field(None, description="Of the chat or the account that was named.")


async def erase(desk: Desk, asked: Erase) -> Erasure:
    """A hold on any part of it refuses the whole, before anything is erased."""
    desk.who.require("admin")
    check_target(asked)
    check_reason(asked.reason)
    eraser, why = Eraser(desk.log, desk.ledger, desk.progress), new_order(desk.who.actor, "request", asked.reason)
    chats, everything = await _meant(desk, asked)
    copies, custody = await desk.ledger.copies(chats), await eraser.custody()
    also = ChatFilter(chat_ids=tuple(copy.chat_id for copy in copies) if asked.copies else ())
    refuse_if_held(custody.holds_on(everything) if everything else ())
    count = await _count_unheld(desk, chats, custody) + await _count_unheld(desk, also, custody)
    account_id = everything.account_id if everything and everything.takes_the_account else None
    if asked.dry_run:
        return Erasure(dry_run=True, chats=count, account_id=account_id, copies=copies)
    await eraser.erase(also, why)
    await (eraser.erase_all_of(everything, why) if everything else eraser.erase(chats, why))
    await _finish(desk, eraser, everything or Scope(chat_id=asked.chat))
    tombstone = await _tombstone(desk, asked.chat, account_id)
    return Erasure(dry_run=False, chats=eraser.chats.erased, account_id=account_id, copies=copies, tombstone=tombstone)


async def _meant(desk: Desk, asked: Erase) -> tuple[ChatFilter, Scope | None]:
    if asked.chat:
        return ChatFilter(chat_ids=((await desk.chat(asked.chat)).chat_id,)), None
    chats = await desk.whose(asked)
    if chats.namesakes:
        message = "An account has that name. Give it as the account or, for a person behind a key, give the key's too."
        raise Refusal("invalid_request", message, param="person")
    if mistake := await desk.mistyped(chats):
        raise mistake
    return chats, Scope(account_id=chats.account_id, person_ids=(chats.person_id,) if chats.person_id else ())


async def _count_unheld(desk: Desk, chats: ChatFilter, custody: Custody) -> int:
    count = 0
    async for page in desk.ledger.pages(replace(chats, erased=False)):
        refuse_if_held(hold_id for facts in page for hold_id in custody.holds_on(facts.scope))
        count += len(page)
    return count


async def _finish(desk: Desk, eraser: Eraser, meant: Scope) -> None:
    """An earlier attempt may have died between a tombstone and its key."""
    for order in (await eraser.custody()).orders.values():
        if any(map(meant.covers, order.scopes)):
            await eraser.carry_out(order)
    await clear_up(desk.log, desk.ledger)
    if eraser.chats.held:
        done, held = eraser.chats.erased, eraser.chats.held
        raise Refusal("conflict", f"A legal hold was placed meanwhile. Chats erased: {done}. Kept: {held}.")


async def _tombstone(desk: Desk, chat_id: str | None, account_id: str | None) -> Tombstone | None:
    if chat_id:
        return (await desk.chat(chat_id)).tombstone
    if account_id is None:
        return None
    if (tombstone := (await desk.log.accounts.load(account_id)).tombstone) is None:
        raise Refusal("conflict", "A legal hold was placed meanwhile. The chats are erased, and the account is kept.")
    return tombstone
