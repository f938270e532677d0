import json


def test_a_key_works_until_it_is_revoked_and_is_shown_only_once(shared):
    made = json.loads(shared.output_of("keys", "create", "ada", "--label", "her laptop", "--json"))
    assert shared.call("GET", "/v1/models", key=made["key"]).status_code == 200

    table = shared.output_of("keys", "list")
    assert any(line.split()[:5] == [made["id"], "ada", "user", "her", "laptop"] for line in table.splitlines())
    assert made["key"] not in table

    shared.output_of("keys", "revoke", made["id"])
    assert shared.call("GET", "/v1/models", key=made["key"]).status_code == 401
    assert {key["id"]: key for key in json.loads(shared.output_of("keys", "list", "--json"))}[made["id"]]["revoked_at"]


def test_a_new_key_is_alone_on_standard_output_and_chat_can_use_it(shared):
    key = shared.output_of("keys", "create", "grace").strip()
    shared.output_of("chat", "Mine", env=shared.environment | {"MINUTEBOOK_API_KEY": key})
    assert [chat["title"] for chat in shared.call("GET", "/minutebook/chats", key=key).json()["data"]] == ["Mine"]


def test_a_wrong_admin_key_gets_one_line(shared):
    done = shared.run("keys", "list", env=shared.environment | {"MINUTEBOOK_ADMIN_KEY": "not the key at all"})
    [line] = done.stderr.splitlines()
    assert (done.returncode, "key" in line) == (1, True)
