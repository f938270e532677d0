from minutebook_events.envelope import Actor
from minutebook_events.folders import DeleteFolder
from tests.support.upstream import script
from tests.support.waiting import wait_until


def test_folders_nest_move_and_list_their_chats(user):
    work = user.folder("Work")
    drafts = user.folder("Drafts", parent_id=work)
    user.chat("above", folder_id=work)
    user.post("/chats", title="below", folder_id=drafts)
    user.chat("outside")

    assert user.titles(folder_id=work) == ["above"]
    assert user.titles(folder_id=work, subfolders=True) == ["below", "above"]
    assert user.titles(filed=False) == ["outside"]
    assert user.status("PATCH", f"/folders/{work}", parent_id=drafts) == 400
    assert user.status("POST", "/folders", name="WORK") == 400

    user.patch(f"/folders/{drafts}", parent_id=None, name="Old\0drafts")

    assert [(each["name"], each["parent_id"]) for each in user.get("/folders")["data"]] == [
        ("Work", None),
        ("Old\0drafts", None),
    ]


def test_nobody_else_can_see_a_folder_or_put_anything_in_it(user, new_user):
    folder, other = user.folder("Mine"), new_user()

    assert other.get("/folders")["data"] == []
    assert {
        *(other.status(method, f"/folders/{folder}") for method in ("GET", "DELETE")),
        other.status("PATCH", f"/folders/{folder}", name="x"),
        other.status("POST", "/folders", name="x", parent_id=folder),
        other.status("POST", "/chats", folder_id=folder),
        other.status("PATCH", f"/chats/{other.chat('theirs')}", folder_id=folder),
    } == {404}


def test_a_folders_prompt_applies_while_a_chat_is_in_it(user, upstream):
    chat_id, inside, outside = user.chat("a", folder_id=user.folder("F", system_prompt="Be brief.")), script(), script()

    user.finished(user.send(inside, chat_id, options={"instructions": "In French."}))
    user.patch(f"/chats/{chat_id}", folder_id=None)
    user.finished(user.send(outside, chat_id))

    assert upstream.asked(inside)[0]["messages"][0] == {"role": "system", "content": "Be brief.\nIn French."}
    assert upstream.asked(outside)[0]["messages"][0]["role"] == "user"


def test_deleting_a_folder_moves_its_chats_to_the_root(user):
    outer = user.folder("Outer")
    user.chat("kept", folder_id=user.folder("Inner", parent_id=outer), archived=True)

    user.delete(f"/folders/{outer}")

    assert user.get("/folders")["data"] == []
    assert user.titles(filed=False) == ["kept"]


def test_deleting_a_folder_with_its_contents_stops_their_replies(user, upstream):
    folder, prompt = user.folder("Doomed"), script(words=2, hold=1)
    sent = user.send(prompt, user.chat("running", folder_id=folder))
    for index in range(20):
        user.post("/chats", title=str(index), folder_id=folder)
    user.chat("kept")
    wait_until(lambda: upstream.connections(prompt))

    user.delete(f"/folders/{folder}", with_contents=True)

    assert user.titles() == ["kept"]
    assert user.reply(sent)["reply"]["status"] == "cancelled"
    wait_until(lambda: not upstream.connections(prompt))


def test_a_deletion_whose_gateway_died_is_finished_by_another(user, deployment):
    folder = user.folder("Doomed")
    owner = Actor(kind="account", id=user.post("/chats", title="doomed", folder_id=folder)["owner"])
    user.chat("kept")

    deployment.on_log(lambda log: log.folders.execute(owner.id, owner, DeleteFolder(folder, with_contents=True)))

    wait_until(lambda: user.titles() == ["kept"])
