import re
from contextlib import contextmanager

import httpx
import pytest
from owui_client import OpenWebUI
from owui_client.models.auths import AddUserForm, SigninForm, SignupForm, UpdatePasswordForm

from tests.accounts.support import PASSWORD, new_user, status, token_of, unique


def client(api, key=None):
    return OpenWebUI(api_url=f"{api.url}/api", api_key=key)


@contextmanager
def refused(code):
    with pytest.raises(httpx.HTTPStatusError) as caught:
        yield
    assert (caught.value.response.status_code, list(caught.value.response.json())) == (code, ["detail"])


async def test_an_admin_adds_a_user_who_signs_in_and_is_removed(api):
    admin, ada, email = client(api, api.key), client(api), f"{unique('Ada')}@Example.org"
    form = AddUserForm(name="Ada", email=email, password="pw", role="user")

    added = await admin.auths.add_user(form)
    assert (added.email, added.role, status(api, added.token)) == (email.lower(), "user", 200)
    with refused(400):
        await admin.auths.add_user(form)
    with refused(400):
        await ada.auths.signin(SigninForm(email=email, password="wrong"))

    login = await ada.auths.signin(SigninForm(email=email, password="pw"))
    assert (login.token_type, (await ada.auths.get_session_user()).id) == ("Bearer", added.id)
    with refused(401):
        await ada.auths.add_user(form)
    with refused(401):
        await ada.users.delete_user_by_id(added.id)

    assert await admin.users.delete_user_by_id(added.id) is True
    with refused(401):
        await ada.auths.get_session_user()
    assert (await admin.auths.get_session_user()).role == "admin"


async def test_a_user_added_with_no_role_is_pending(api):
    form = AddUserForm(name="Ada", email=f"{unique()}@example.org", password=PASSWORD)
    ada = client(api, (await client(api, api.key).auths.add_user(form)).token)

    assert (await ada.auths.get_session_user()).role == "pending"
    with refused(401):
        await ada.auths.generate_api_key()


async def test_sign_up_is_403_while_closed(api, other):
    form = SignupForm(name="Ada", email=f"{unique()}@example.org", password=PASSWORD)
    with refused(403):
        await client(api).auths.signup(form)

    open_door = client(other)
    with refused(400):
        await open_door.auths.signup(form.model_copy(update={"email": "nobody"}))
    assert (await open_door.auths.signup(form)).role == "user"
    assert other.http.post("/api/v1/auths/signup", json={"name": "Ada"}).status_code == 422


async def test_a_user_has_one_key_that_any_gateway_shows_again(api, other):
    token = token_of(api, user := new_user(api))
    auths, given = client(api, token).auths, api.post("/keys", name=user.id)["key"]
    with refused(404):
        await auths.get_api_key()

    old = (await auths.generate_api_key()).api_key
    new = (await client(api, old).auths.generate_api_key()).api_key
    assert re.fullmatch("sk-[0-9a-f]{32}", new)
    assert (await client(other, token).auths.get_api_key()).api_key == new
    assert [status(api, key) for key in (old, new)] == [401, 200]

    assert await auths.delete_api_key() is True
    assert [status(api, key) for key in (new, given)] == [401, 200]


async def test_changing_the_password_and_signing_out_end_a_session(api):
    user = new_user(api)
    first = token_of(api, user)
    assert await client(api, first).auths.update_password(UpdatePasswordForm(password=PASSWORD, new_password="n" * 8))
    second = token_of(api, user, "n" * 8)

    assert (await client(api, second).auths.sign_out()).status is True
    assert [status(api, token) for token in (first, second)] == [401, 401]
