"""Legal holds, which block erasure and expiry."""

from pydantic import Field

from minutebook_audit.custody.eraser import Eraser
from minutebook_audit.desk import Desk, check_target, new_id
from minutebook_audit.selection import Target
from minutebook_events.audit.custody import CUSTODY, Custody, CustodyEvent, Hold, HoldPlaced, HoldReleased, Scope
from minutebook_events.audit.erasure import erased
from minutebook_events.audit.looks import check_reason
from minutebook_events.errors import Refusal, not_found


class PlaceHold(Target):
    reason: str = Field("", description="Only auditors can read it.")


async def place_hold(desk: Desk, asked: PlaceHold) -> Hold:
    """Once this returns, nothing that the hold covers is erased. An order that came first is finished before then."""
    desk.who.require("auditor")
    check_target(asked)
    check_reason(asked.reason, required=desk.who.actor.kind != "host")
    scopes = await _scopes(desk, asked)
    await _refuse_if_erased(desk, scopes[0])
    placed = HoldPlaced(hold_id=new_id("hold"), scopes=scopes, by=desk.who.actor, reason=asked.reason)
    custody = await _record(desk, placed)
    for order in custody.orders.values():
        if any(placed.hold_id in custody.holds_on(scope) for scope in order.scopes):
            await Eraser(desk.log, desk.ledger).carry_out(order)
    await _refuse_if_erased(desk, scopes[0], placed.hold_id)
    return custody.holds[placed.hold_id]


async def release_hold(desk: Desk, id: str, reason: str = "") -> Hold:
    """By its own id, or by that of a chat which has just one."""
    desk.who.require("auditor")
    check_reason(reason)
    holds = [hold for hold in await list_holds(desk) if id in (hold.id, hold.scopes[0].chat_id)]
    if not holds:
        raise not_found("hold", id)
    if len(holds) > 1:
        ids = ", ".join(hold.id for hold in holds[:10])
        raise Refusal("invalid_request", f"That chat has several holds. Give one of: {ids}.")
    await _record(desk, HoldReleased(hold_id=holds[0].id, reason=reason))
    return holds[0]


async def list_holds(desk: Desk, chat_id: str | None = None) -> list[Hold]:
    """An admin may see what stands in the way of an erasure, but not why."""
    desk.who.require("admin", "auditor")
    custody = await Eraser(desk.log, desk.ledger).custody()
    ids = custody.holds if chat_id is None else custody.holds_on((await desk.chat(chat_id)).scope)
    holds = [custody.holds[id] for id in ids]
    return [hold if desk.who.has("auditor") else hold.model_copy(update={"reason": ""}) for hold in holds]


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
