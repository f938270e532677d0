from datetime import UTC, datetime

import pytest

from minutebook_events.chat.access import may, require_allowed
from minutebook_events.chat.commands import CreateChat, HideChat
from minutebook_events.chat.decide import decide
from minutebook_events.chat.evolve import evolve
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal

OWNER, OTHER = Actor(kind="account", id="owner"), Actor(kind="account", id="other")
NOW = datetime(2026, 1, 1, tzinfo=UTC)
CHAT = evolve(None, decide(CreateChat("chat_1", "native"), None, OWNER), NOW)
DELETED = evolve(CHAT, decide(HideChat(), CHAT, OWNER), NOW)
ALL = {"read", "write", "stop"}


@pytest.mark.parametrize(
    ("actor", "is_admin", "allowed"),
    [
        (OWNER, False, ALL),
        (OTHER, False, set()),
        (OTHER, True, {"stop"}),
        (Actor(kind="service", id="gateway"), False, ALL),
        (Actor(kind="host", id="root"), False, ALL),
    ],
)
def test_who_may_do_what(actor, is_admin, allowed):
    assert {action for action in ALL if may(actor, action, CHAT, is_admin=is_admin)} == allowed


def test_a_missing_a_deleted_and_anothers_chat_are_refused_alike():
    problems = []
    for actor, chat, even_deleted in [
        (OWNER, None, True),
        (OWNER, DELETED, False),
        (OTHER, CHAT, False),
        (OTHER, DELETED, True),
    ]:
        with pytest.raises(Refusal) as refused:
            require_allowed(actor, "read", chat, even_deleted=even_deleted)
        problems.append(refused.value.problem)
    assert problems == [problems[0]] * 4
    assert require_allowed(OWNER, "read", DELETED, even_deleted=True) is DELETED
