import json
from base64 import urlsafe_b64encode

from minutebook_log.record.files import StoredFile
from tests.library.user import chat_line, texts


def record(title, **fields):
    """As Open WebUI exports a chat."""
    question = {"id": "q", "parentId": None, "role": "user", "content": f"About {title}"}
    answer = {"id": "a", "parentId": "q", "role": "assistant", "content": "Yes"}
    document = {"id": "", "title": title, "history": {"currentId": "a", "messages": {"q": question, "a": answer}}}
    return {"id": f"id-{title}", "chat": document, "created_at": 1_700_000_000, "updated_at": 1_700_000_100, **fields}


def counts(report):
    return report["imported"], report["already_there"], report["skipped"]


def comparable(export):
    return [{name: value for name, value in json.loads(line).items() if name != "id"} for line in export.splitlines()]


def test_the_command_imports_what_it_can_names_the_rest_and_adds_no_duplicates(user, deployment, tmp_path):
    records = [record("one"), 7, record("two", updated_at=1_800_000_000_000), record("bare")["chat"], record("one")]
    (file := tmp_path / "chats.json").write_text(json.dumps(records, indent=2), encoding="utf-16")

    status, output, errors = deployment.command("import", file, "--owner", user.name)
    _, again, _ = deployment.command("import", file, "--json", MINUTEBOOK_API_KEY=user.key)

    assert (status, output) == (0, "Imported: 3. Already there: 1. Skipped: 1.\n")
    assert "Skipped record 2: It is not a JSON object." in errors
    assert "100%" in errors
    assert counts(json.loads(again)) == (0, 4, 1)
    assert sorted(user.titles()) == ["bare", "one", "two"]
    assert user.get("/chats", search="two")["data"][0]["updated_at"] == "2027-01-15T08:00:00Z"


def test_the_command_fails_without_chats_or_without_their_owner(deployment, tmp_path):
    (file := tmp_path / "chats.csv").write_text("title,text\nHello,World\n")
    (empty := tmp_path / "empty.json").touch()

    for *arguments, complaint in [
        (file, "holds no chat"),
        (empty, "is empty"),
        (file, "--owner", "x", "no account 'x'"),
    ]:
        status, _, errors = deployment.command("import", *arguments)
        assert status == 1
        assert complaint in errors


def test_only_an_admin_imports_for_another(user, new_user):
    other = new_user()

    answer = user.http.post("/minutebook/chats/import", json=[record("planted")], params={"owner": other.name})

    assert (answer.status_code, other.titles()) == (403, [])


def test_each_bad_record_is_named_with_its_cause(user):
    latin = json.dumps(record("café"), ensure_ascii=False).encode("cp1252")
    report = user.bring(record("good"), b'{"chat": {', latin, chat_line("odd", created_at="soon"), record("a\0\ud800"))

    assert counts(report) == (2, 0, 3)
    for problem, number, cause in zip(report["problems"], (2, 3, 4), ("JSON", "UTF-8", "created_at"), strict=True):
        assert problem["record"] == number
        assert cause in problem["reason"]
    assert report["problems"][2]["title"] == "odd"
    assert sorted(user.titles()) == ["a\0\ufffd", "good"]


def test_a_skipped_record_counts_as_unreadable_if_it_may_hold_a_chat(user):
    grok = {"conversation": {}, "responses": [{"message": "Hi"}]}
    report = user.bring(
        record("good"), b'{"chat" {}}', grok, json.dumps(json.dumps(record("quoted"))).encode(), b"null"
    )

    assert (report["skipped"], report["unreadable"]) == (4, 3)


def test_a_file_goes_into_each_account_and_again_once_its_chats_are_deleted(user, new_user):
    assert counts(user.bring(record("one"))) == counts(new_user().bring(record("one"))) == (1, 0, 0)

    user.post("/chats/bulk", action="delete", where={})

    assert [counts(user.bring(record("one"))) for _ in range(2)] == [(1, 0, 0), (0, 1, 0)]


def test_an_export_comes_back_whole_in_another_account_and_adds_nothing_to_its_own(user, new_user):
    inner = user.folder("Inner", parent_id=user.folder("Outer", system_prompt="Be brief."))
    sent = user.send("Hello", user.chat("Native", folder_id=inner, pinned=True, archived=True, tags=["A b"]))
    user.finished(sent)
    user.bring(record("moved"))
    export, other = user.export(), new_user()

    assert counts(user.bring(export)) == (0, 2, 0)
    assert counts(other.bring(export)) == (2, 0, 0)
    assert comparable(other.export()) == comparable(export)
    assert [line["type"] for line in comparable(export)] == ["folder", "folder", "chat", "chat"]
    assert texts(comparable(export)[-1]) == ["Hello", "Hello from the script."]


def test_a_file_is_copied_with_its_chat_into_a_clone_and_an_export(user, deployment):
    file = {"media_type": "image/png", "data": urlsafe_b64encode(b"\xff\0picture").decode()}
    user.bring(chat_line("a", [{"type": "image", "url": "stored:x"}], files={"stored:x": file}))

    clone = user.post(f"/chats/{user.get('/chats')['data'][0]['id']}/clone")

    url = clone["messages"][0]["parts"][0]["url"]
    stored = deployment.on_log(lambda log: log.files.get(f"chat.{clone['id']}", url))
    assert stored == StoredFile("image/png", b"\xff\0picture")
    assert comparable(user.export())[-1]["files"] == {url: file}
