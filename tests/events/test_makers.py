from datetime import UTC, datetime, timedelta

import pytest

from minutebook_events import account
from minutebook_events.account import credential_makers
from minutebook_events.account.events import AccountCreated, KeyIssued, PasswordSet
from minutebook_events.envelope import Actor, Entry, Envelope

START = datetime(2030, 1, 1, tzinfo=UTC)
ADMIN, GATEWAY = Actor(kind="account", id="boss"), Actor(kind="service", id="gateway")
PASSWORD = PasswordSet(password_hash="any")


def day(number):
    return START + timedelta(days=number)


def ada(key_id="session_1"):
    return Actor(kind="account", id="ada", key_id=key_id)


def created(role="user"):
    return AccountCreated(account_id="ada", role=role, name="Ada")


def key(id):
    return KeyIssued(key_id=id, sha256=id)


def after(*entries):
    """One entry a day."""
    made, state = credential_makers.CredentialMakers(), None
    for number, (actor, *events) in enumerate(entries):
        envelope = Envelope(subject="account.ada", number=number + 1, time=day(number), actor=actor)
        state = account.evolve(state, events, day(number))
        made = credential_makers.evolve(made, Entry(envelope, tuple(events), ""), state)
    return made


SIGNED_UP, ADDED, RESET = (GATEWAY, created(), PASSWORD), (ADMIN, created(), PASSWORD), (ADMIN, PASSWORD)
CHANGED = (ada(), PASSWORD)


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([SIGNED_UP], None),
        ([ADDED], credential_makers.CredentialGrant("boss", day(0))),
        ([ADDED, CHANGED], None),
        ([SIGNED_UP, RESET], credential_makers.CredentialGrant("boss", day(1))),
        ([SIGNED_UP, RESET, CHANGED], credential_makers.CredentialGrant("boss", day(1), taken_over=True)),
        ([ADDED, RESET, CHANGED, CHANGED], credential_makers.CredentialGrant("boss", day(1), taken_over=True)),
        ([SIGNED_UP, (ada(), key("own")), RESET, (ada("own"), PASSWORD)], None),
        (
            [SIGNED_UP, RESET, (ada(), key("late")), (ada("late"), PASSWORD)],
            credential_makers.CredentialGrant("boss", day(1), True),
        ),
        (
            [(GATEWAY, created("admin"), PASSWORD), (ADMIN, key("k")), (ada("k"), PASSWORD)],
            credential_makers.CredentialGrant("boss", day(1)),
        ),
    ],
)
def test_what_a_session_rests_on(entries, expected):
    assert after(*entries).behind("session_2") == expected


def test_a_key_rests_for_good_on_what_it_was_made_with():
    made = after(ADDED, (ada(), key("early")), CHANGED, (ada(), key("late")), (ADMIN, key("given")))

    assert [made.behind(id) for id in ("early", "late", "given", None)] == [
        *(
            credential_makers.CredentialGrant("boss", day(0)),
            None,
            credential_makers.CredentialGrant("boss", day(4)),
            None,
        )
    ]
    assert [bool(made.behind("session_1", day(number))) for number in (1, 3)] == [True, False]


def test_a_changed_password_takes_over_only_the_chats_since_the_reset():
    grant = after(SIGNED_UP, RESET, CHANGED).behind("session_2")

    assert [grant.covers(day(number)) for number in (0.5, 1.5, 3)] == [True, False, False]
