from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_events.account import EnsureAccount, IssueKey, RevokeKey, decide, evolve
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal

NOW, ADMIN = datetime(2026, 1, 1, tzinfo=UTC), Actor(kind="account", id="admin")
key_ids = st.sampled_from("abc")
commands = st.one_of(
    st.builds(EnsureAccount, st.just("id"), st.just("name"), st.sampled_from([None, "user", "admin"])),
    st.builds(IssueKey, key_ids, st.just("hash")),
    st.builds(RevokeKey, key_ids),
)


def test_making_a_key_never_changes_a_role():
    user = evolve(None, decide(EnsureAccount("id", "name"), None, ADMIN), NOW)

    assert user.role == "user"
    with pytest.raises(Refusal, match="already has the role 'user'"):
        decide(EnsureAccount("id", "name", "admin"), user, ADMIN)


@given(st.lists(commands, min_size=5, max_size=30))
def test_a_command_acts_once_and_a_revoked_key_stays_revoked(history):
    account, revoked = None, set()
    for command in history:
        with suppress(Refusal):
            account = evolve(account, decide(command, account, ADMIN), NOW)
            revoked |= {command.key_id} if isinstance(command, RevokeKey) else set()

            assert decide(command, account, ADMIN) == []
            assert {key.id for key in account.keys.values() if key.revoked_at} == revoked
