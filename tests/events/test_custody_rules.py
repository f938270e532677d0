from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_events.audit.custody import (
    Custody,
    ErasureFinished,
    ErasureOrdered,
    HoldPlaced,
    HoldReleased,
    Scope,
    decide,
    evolve,
)
from minutebook_events.audit.looks import ChatSeen, ChatsExported, Principal, authorise_look
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HOST = Actor(kind="host", id="root")
CHATS = (
    Scope(chat_id="c0", account_id="a", person_ids=("p",)),
    Scope(chat_id="c1", account_id="a"),
    Scope(chat_id="c2", account_id="b", person_ids=("p", "q")),
    Scope(chat_id="c3", account_id="b", person_ids=("q",)),
)
KEEPS = {
    CHATS[1]: {"c1"},
    Scope(account_id="a"): {"c0", "c1"},
    Scope(person_ids=("p",)): {"c0", "c2"},
    Scope(account_id="b", person_ids=("p",)): {"c2"},
}


def order(id, **named):
    return ErasureOrdered(erasure_id=id, cause="request", by=HOST, **named)


@given(st.lists(st.sampled_from(list(KEEPS)), max_size=8))
def test_an_order_takes_exactly_what_no_standing_hold_keeps(toggled):
    custody, standing = Custody(), {}
    for number, scope in enumerate(toggled):
        if scope in standing:
            wanted = HoldReleased(hold_id=standing.pop(scope))
        else:
            wanted = HoldPlaced(hold_id=standing.setdefault(scope, f"h{number}"), scopes=(scope,), by=HOST)
        custody = evolve(custody, decide(wanted, custody, HOST), NOW)

        (ordered,) = decide(order("e", scopes=CHATS), custody, HOST)

        kept = set().union(*(KEEPS[scope] for scope in standing))
        assert {scope.chat_id for scope in ordered.scopes} == {"c0", "c1", "c2", "c3"} - kept


def test_an_account_cannot_go_while_one_of_its_chats_is_held():
    custody = evolve(None, [HoldPlaced(hold_id="h1", scopes=(CHATS[0],), by=HOST)], NOW)

    assert decide(order("e", scopes=(Scope(account_id="a", owner="a"),)), custody, HOST) == []
    with pytest.raises(Refusal, match="h1"):
        decide(order("e", all_of=Scope(account_id="a")), custody, HOST)


def test_an_order_is_finished_once_whoever_tries():
    custody = evolve(None, [order("e", scopes=CHATS[:1])], NOW)

    (finished,) = decide(ErasureFinished(erasure_id="e"), custody, HOST)

    assert finished.chat_ids == {"c0"}
    assert decide(ErasureFinished(erasure_id="e"), evolve(custody, [finished], NOW), HOST) == []


@pytest.mark.parametrize(
    ("role", "look", "outcome"),
    [
        ("user", ChatSeen(chat_id="c", owner="me", how="read"), 0),
        ("user", ChatSeen(chat_id="c", owner="you", how="share"), 1),
        ("admin", ChatSeen(chat_id="c", owner="you", how="read", reason="why"), "not_found"),
        ("auditor", ChatSeen(chat_id="c", owner="you", how="read"), "invalid_request"),
        ("auditor", ChatSeen(chat_id="c", owner="you", how="read", reason="why"), 1),
        ("user", ChatsExported(account_id="me"), 0),
        ("admin", ChatsExported(reason="why"), "forbidden"),
    ],
)
def test_a_look_is_ones_own_or_recorded_or_refused(role, look, outcome):
    try:
        assert len(authorise_look(Principal(Actor(kind="account", id="me"), role), look)) == outcome
    except Refusal as refusal:
        assert refusal.problem.code == outcome
