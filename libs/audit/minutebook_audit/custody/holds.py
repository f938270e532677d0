"""Legal holds, which block erasure and expiry."""

from pydantic import Field

from minutebook_audit.custody.eraser import Eraser
from minutebook_audit.desk import Desk, check_target, new_id
from minutebook_audit.selection import Target
from minutebook_events.audit.custody import CUSTODY, Custody, CustodyEvent, Hold, HoldPlaced, HoldReleased, Scope
from minutebook_events.audit.erasure import erased
from minutebook_events.audit.looks import check_reason
from minutebook_events.errors import Refusal, not_found
from minutebook_views.audit_filter import ChatFilter


class PlaceHold(Target):
    reason: str = Field("", description="Only auditors can read it.")


class HoldCard(Hold):
    account: str | None = Field(description="The name of the account that it is on.")
    name: str = Field(description="What it is on, in words.")
    chats: int = Field(description="How many chats it covers now. None at all may mean a mistyped name.")


async def place_hold(desk: Desk, asked: PlaceHold) -> HoldCard:
    """Once this returns, nothing that the hold covers is erased. An order that came first is finished before then."""
    desk.who.require("auditor")
    check_target(asked)
    check_reason(asked.reason, required=desk.who.actor.kind != "host")
    scopes = await _scopes(desk, asked)
    await _refuse_if_erased(desk, scopes[0])
    person = None if not asked.person or await desk.ledger.count(_covered(scopes)) else asked.person
    placed = HoldPlaced(hold_id=new_id("hold"), scopes=scopes, by=desk.who.actor, reason=asked.reason, person=person)
    custody = await _record(desk, placed)
    for order in custody.orders.values():
        if any(placed.hold_id in custody.holds_on(scope) for scope in order.scopes):
            await Eraser(desk.log, desk.ledger).carry_out(order)
    await _refuse_if_erased(desk, scopes[0], placed.hold_id)
    await desk.ledger.catch_up()
    return await _card(desk, custody.holds[placed.hold_id])


async def release_hold(desk: Desk, id: str, reason: str = "") -> HoldCard:
    """By its own id, or by that of a chat which has just one."""
    desk.who.require("auditor")
    check_reason(reason)
    holds = [
        hold
        for hold in (await Eraser(desk.log, desk.ledger).custody()).holds.values()
        if id in (hold.id, hold.scopes[0].chat_id)
    ]
    if not holds:
        raise not_found("hold", id)
    if len(holds) > 1:
        ids = ", ".join(hold.id for hold in holds[:10])
        raise Refusal("invalid_request", f"That chat has several holds. Give one of: {ids}.")
    card = await _card(desk, holds[0])
    await _record(desk, HoldReleased(hold_id=card.id, reason=reason))
    return card


async def list_holds(desk: Desk, chat_id: str | None = None) -> list[HoldCard]:
    """An admin may see what stands in the way of an erasure, but not why."""
    desk.who.require("admin", "auditor")
    custody = await Eraser(desk.log, desk.ledger).custody()
    ids = custody.holds if chat_id is None else custody.holds_on((await desk.chat(chat_id)).scope)
    holds = [await _card(desk, custody.holds[id]) for id in ids]
    return [hold if desk.who.has("auditor") else hold.model_copy(update={"reason": ""}) for hold in holds]


async def _card(desk: Desk, hold: Hold) -> HoldCard:
    scope, *namesakes = hold.scopes
    account = scope.account_id and (desk.name_of(scope.account_id) or scope.account_id)
    person = None
    if scope.person_ids and not scope.chat_id:
        accounts = (desk.name_of(each.account_id or "") for each in namesakes)
        known = hold.person or await desk.ledger.name_of(scope.person_ids[0])
        person = known or next(filter(None, accounts), scope.person_ids[0])
    name = scope.chat_id or " of ".join(filter(None, (person, account)))
    chats = await desk.ledger.count(_covered(hold.scopes))
    return HoldCard(**dict(hold) | {"person": person}, account=account, name=name, chats=chats)


def _covered(scopes: tuple[Scope, ...]) -> ChatFilter:
    scope, *namesakes = scopes
    if scope.chat_id:
        return ChatFilter(chat_ids=(scope.chat_id,), erased=False)
    accounts = tuple(each.account_id for each in namesakes if each.account_id)
    person_id = next(iter(scope.person_ids), None)
    return ChatFilter(account_id=scope.account_id, person_id=person_id, namesakes=accounts, erased=False)


async def _scopes(desk: Desk, target: Target) -> tuple[Scope, ...]:
    if target.chat:
        return ((await desk.chat(target.chat)).scope,)
    chats = await desk.whose(target)
    named = Scope(account_id=chats.account_id, person_ids=(chats.person_id,) if chats.person_id else ())
    return named, *(Scope(account_id=account_id) for account_id in chats.namesakes)


async def _refuse_if_erased(desk: Desk, scope: Scope, hold_id: str | None = None) -> None:
    subject = f"chat.{scope.chat_id}" if scope.chat_id else f"account.{scope.account_id}"
    if (scope.chat_id or scope.account_id) and await desk.log.keys.is_destroyed(subject):
        if hold_id:
            await _record(desk, HoldReleased(hold_id=hold_id, reason="An erasure was ordered first."))
        raise erased(subject)


async def _record(desk: Desk, event: CustodyEvent) -> Custody:
    return (await desk.log.erasures.custody.execute(CUSTODY, desk.who.actor, event)).state or Custody()
