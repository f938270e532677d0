import json

from owui_client import OpenWebUI
from owui_client.models.chats import (
    ChatFolderIdForm,
    ChatForm,
    ChatsImportForm,
    CloneForm,
    EventForm,
    ForkForm,
    MessageForm,
    TagFilterForm,
    TagForm,
)
from owui_client.models.folders import FolderForm, FolderIsExpandedForm, FolderParentIdForm, FolderUpdateForm

from tests.openwebui.support import (
    asked,
    chain,
    complete,
    create,
    document,
    finished,
    message,
    messages_of,
    refused,
    save,
    stored,
    tasks,
    titles,
)
from tests.support.api import text_of
from tests.support.upstream import GREETING, script


async def folder(client, name, parent=None, **more):
    return await client.folders.create_folder(FolderForm(name=name, parent_id=parent and parent.id, **more))


async def imported(client, *records):
    return await client.chats.import_chats(ChatsImportForm(chats=list(records)))


async def test_a_save_patches_the_document_and_a_new_title_leaves_its_date(client):
    sent = document(*chain(2), models=["plain"], unknown={"kept": [None]})
    (chat,) = await imported(client, {"chat": sent, "created_at": 100, "updated_at": 200})

    renamed = await client.chats.update(chat.id, ChatForm(chat={"title": "Named"}, folder_id="ignored"))

    assert (renamed.chat, renamed.updated_at, renamed.folder_id) == (sent | {"title": "Named"}, 200, None)
    assert await client.chats.get(chat.id) == renamed
    assert (await save(client, chat.id, {"models": []})).updated_at > 200


async def test_a_missing_chat_and_bad_input_get_open_webuis_statuses(client, api):
    chat = await asked(client, script(words=3, hold=1))
    await complete(client, chat.id)
    assert await client.chats.delete(chat.id) is True
    assert await tasks(client, chat.id) == []

    for id in (chat.id, "unknown", "%00"):
        for call in (client.chats.get, client.chats.pin, client.chats.get_tags, client.chats.fork, client.chats.share):
            with refused(401):
                await call(id)
        with refused(401):
            await save(client, id, {})
        with refused(404):
            await client.chats.delete(id)
    with refused(404):
        await create(client, folder_id="unknown")
    with refused(400):
        await create(client, title="x" * 100_001)
    with refused(400):
        await save(client, (await create(client, title="x" * 100_000)).id, {"title": "x" * 100_001})
    for body in (b"", b"{", b"[]", b"{}", b'{"chat": 1}', b'{"chat": {"history": {"messages": [1]}}}'):
        answer = api.http.post("/api/v1/chats/new", content=body)
        assert (answer.status_code, set(answer.json()["detail"][0])) == (422, {"type", "loc", "msg"})
    assert api.http.get("/api/v1/chats/?page=x").status_code == 422
    assert "no route" in api.http.get("/api/nothing").json()["detail"]


async def test_the_list_leaves_out_pinned_filed_and_archived_chats(client):
    work = await folder(client, "Work")
    _, pinned, _, archived = [
        await create(client, title=title, folder_id=work.id if title in ("filed", "archived") else None)
        for title in ("plain", "pinned", "filed", "archived")
    ]

    assert (await client.chats.pin(pinned.id)).pinned is await client.chats.get_pinned_status(pinned.id) is True
    assert (await client.chats.archive(archived.id)).folder_id is None

    assert titles(await client.chats.get_list()) == ["plain"]
    assert titles(await client.chats.get_list(1, True, True)) == ["filed", "pinned", "plain"]
    assert titles(await client.chats.get_pinned()) == ["pinned"]
    assert (
        titles(await client.chats.get_all_archived()) == titles(await client.chats.get_archived_list()) == ["archived"]
    )
    assert (await client.chats.update_folder(pinned.id, ChatFolderIdForm(folder_id=work.id))).pinned is False
    assert await client.chats.archive_all() and await client.chats.get_archived_count() == 4
    assert titles(await client.chats.get_archived_list(1, "ED", "title", "asc")) == ["archived", "filed", "pinned"]
    assert await client.chats.unarchive_all() and await client.chats.get_archived_count() == 0
    assert await client.chats.delete_all() and await client.chats.get_all() == []


async def test_lists_come_in_pages_with_the_latest_first(client):
    work = await folder(client, "Work")
    await imported(
        client, *({"chat": {"title": str(n)}, "updated_at": 100 - n, "folder_id": work.id} for n in range(62))
    )

    assert len(await client.chats.get_list(include_folders=True)) == 62
    assert titles(await client.chats.get_list(2, include_folders=True)) == ["60", "61"]
    assert titles(await client.chats.get_list_by_folder_id(work.id, 2)) == [str(n) for n in range(10, 20)]


async def test_folders_nest_merge_their_data_and_refuse_twins_and_cycles(client):
    folders, top = client.folders, await folder(client, "Top", data={"system_prompt": "Hi", "a": 1}, meta={"icon": "x"})
    inner = await folder(client, "Inner", top)

    changed = await folders.update_folder_name_by_id(top.id, FolderUpdateForm(name="Peak", data={"b": 2}))

    assert (changed.name, changed.data) == ("Peak", {"system_prompt": "Hi", "a": 1, "b": 2})
    assert await folders.get_folder_by_id(top.id) == changed
    assert (await folders.update_folder_is_expanded_by_id(top.id, FolderIsExpandedForm(is_expanded=True))).is_expanded
    assert [(each.name, each.parent_id) for each in await folders.get_folders()] == [("Peak", None), ("Inner", top.id)]
    with refused(400):
        await folder(client, "INNER", top)
    with refused(400):
        await folders.update_folder_parent_id_by_id(top.id, FolderParentIdForm(parent_id=inner.id))
    assert (await folders.update_folder_parent_id_by_id(inner.id, FolderParentIdForm())).parent_id is None


async def test_deleting_a_folder_deletes_its_chats_or_moves_them_to_the_root(client):
    for delete_contents in (True, False):
        top = await folder(client, "Top")
        await create(client, title=str(delete_contents), folder_id=(await folder(client, "Inner", top)).id)
        assert titles(await client.chats.get_by_folder_id(top.id)) == [str(delete_contents)]

        assert await client.folders.delete_folder_by_id(top.id, delete_contents) is True

        with refused(404):
            await client.folders.get_folder_by_id(top.id)
    assert titles(await client.chats.get_list()) == titles(await client.chats.get_all()) == ["False"]


async def test_tags_come_and_go_and_narrow_a_search(client):
    tagged = await create(client, message("q", None, "user", "The Fjords of Norway"), title="tagged")
    await create(client, message("q", None, "user", "norwegian fjord"), title="bare")

    (tag,) = await client.chats.add_tag(tagged.id, TagForm(name="Long Trips"))

    assert (tag.id, tag.name, tag.user_id) == ("long_trips", "Long Trips", tagged.user_id)
    assert await client.chats.get_all_tags() == await client.chats.get_tags(tagged.id) == [tag]
    assert titles(await client.chats.get_by_tags(TagFilterForm(name="long trips"))) == ["tagged"]
    assert (
        titles(await client.chats.search("norw FJORD")) == titles(await client.chats.search("")) == ["bare", "tagged"]
    )
    assert titles(await client.chats.search("fjord tag:none")) == ["bare"]
    assert "Fjords" in (await client.chats.search("fjord tag:long_trips"))[0].snippet
    assert await client.chats.search("%") == []
    with refused(400):
        await client.chats.add_tag(tagged.id, TagForm(name="None"))
    assert await client.chats.delete_tag(tagged.id, TagForm(name="Long Trips")) == []
    await client.chats.add_tag(tagged.id, TagForm(name="again"))
    assert await client.chats.delete_all_tags(tagged.id) and await client.chats.get_all_tags() == []


async def test_a_document_with_only_a_flat_list_is_searched_as_it_now_stands(client):
    sent = {"title": "flat", "messages": [{"role": "user", "content": "Of walruses"}, "junk", {"id": []}]}
    chat = await client.chats.create_new(ChatForm(chat=sent))
    assert chat.chat == sent
    assert [(row.title, row.snippet) for row in await client.chats.search("walrus")] == [("flat", "Of walruses")]

    await save(client, chat.id, {"messages": [{"role": "user", "content": "Of narwhals"}]})
    assert (titles(await client.chats.search("narwhal")), await client.chats.search("walrus")) == (["flat"], [])

    await save(client, chat.id, {"messages": []})
    assert await client.chats.search("narwhal") == []


async def test_one_message_is_edited_and_takes_events(client):
    chat = await create(client, *chain(2))

    await client.chats.update_message(chat.id, "m00000", MessageForm(content="edited"))
    for kind, data in [
        ("replace", {"content": "a"}),
        ("message", {"content": "b"}),
        ("status", {"n": 1}),
        ("status", {"n": 2}),
    ]:
        assert await client.chats.send_message_event(chat.id, "m00001", EventForm(type=kind, data=data)) is True

    first, second = (await stored(client, chat.id)).values()
    assert (first["content"], second["content"], second["statusHistory"]) == ("edited", "ab", [{"n": 1}, {"n": 2}])
    with refused(404):
        await client.chats.update_message(chat.id, "unknown", MessageForm(content="x"))


async def test_deleting_a_message_drops_its_children_and_rehangs_theirs(client):
    chat = await create(client, *chain(5))

    await client._request("DELETE", f"/v1/chats/{chat.id}/messages/m00002")

    after = await client.chats.get(chat.id)
    assert {id: each["parentId"] for id, each in messages_of(after).items()} == {
        "m00000": None,
        "m00001": "m00000",
        "m00004": "m00001",
    }
    assert await client.chats.search("00003") == []


async def test_a_clone_and_a_fork_read_as_their_source_does(client):
    work = await folder(client, "Work")
    chat = await asked(client, script(words=2), folder_id=work.id, title="Source")
    await complete(client, chat.id)
    await client.chats.add_tag(chat.id, TagForm(name="t"))
    source = await finished(client, chat.id)

    clone, fork = (
        await client.chats.clone(chat.id, CloneForm()),
        await client.chats.fork(chat.id, ForkForm(message_id="q")),
    )

    assert clone.chat == source.chat | {
        "title": "Clone of Source",
        "originalChatId": chat.id,
        "branchPointMessageId": "a",
    }
    assert (clone.folder_id, clone.meta) == (work.id, {"tags": ["t"]})
    assert (fork.title, fork.current_message_id) == ("Source (fork)", "q")
    assert fork.meta == {"tags": ["t"], "forked_from": chat.id, "forked_from_message_id": "q"}


async def test_a_share_is_a_snapshot_for_anyone_signed_in_until_it_is_withdrawn(client, deployment):
    friend = OpenWebUI(client.api_url, deployment.api.as_user("friend").key)
    chat = await create(client, *chain(1))
    share_id = (await client.chats.share(chat.id)).share_id
    await save(client, chat.id, document(*chain(2)))

    assert (await friend.chats.get_shared(share_id)).chat == chat.chat
    assert (await client.chats.share(chat.id)).share_id == share_id
    assert len(messages_of(await friend.chats.get_shared(share_id))) == 2
    assert await client.chats.delete_shared(chat.id) is True
    with refused(401):
        await friend.chats.get_shared(share_id)


async def test_an_export_imports_again_with_its_dates_pin_archive_and_tags(client, api):
    record = {"chat": document(*chain(2)), "meta": {"tags": ["old"]}, "created_at": 10, "updated_at": 20}
    record |= {"pinned": True, "archived": True, "variables": {"a": 1}}
    assert api.http.post("/api/v1/chats/import", json={"chats": [record, {"chat": 1}]}).status_code == 422

    (first,) = api.http.post("/api/v1/chats/import", json={"chats": [record | {"folder_id": "unknown"}]}).json()

    lines = api.http.get("/api/v1/chats/all", headers={"accept": "application/x-ndjson"}).text.splitlines()
    assert [json.loads(line) for line in lines] == [first] == [first | record | {"folder_id": None}]
    (second,) = api.http.post("/api/v1/chats/import", json={"chats": [first]}).json()
    assert second == first | {"id": second["id"]}
    assert {chat.id for chat in await client.chats.get_all()} == {first["id"], second["id"]}


async def test_a_native_chat_is_read_and_carried_on_here_and_the_other_way_round(client, api):
    sent = api.send("Hi")
    api.finished(sent)

    chat = await client.chats.get(sent["chat_id"])
    events = len(api.history(chat.id))
    await save(client, chat.id, chat.chat)

    assert len(api.history(chat.id)) == events
    assert [(each["role"], each["content"]) for each in chat.chat["messages"]] == [
        ("user", "Hi"),
        ("assistant", GREETING),
    ]
    assert (chat.chat["models"], chat.current_message_id) == (["plain"], sent["reply_id"])
    await complete(client, chat.id, user_message=message("q", sent["reply_id"], "user", "More"))
    await finished(client, chat.id)
    assert [text_of(each) for each in api.get(f"/chats/{chat.id}")["messages"]] == ["Hi", GREETING, "More", GREETING]


def test_the_native_api_edits_rates_and_deletes_messages_and_moves_the_head(api, upstream):
    sent, prompt = api.send("Hi"), script(words=1)
    api.finished(sent)
    chat = f"/minutebook/chats/{sent['chat_id']}"
    question, reply = (f"{chat}/messages/{sent[id]}" for id in ("message_id", "reply_id"))

    assert text_of(api.http.patch(question, json={"text": "Hello"}).json()) == "Hello"
    assert api.http.put(f"{reply}/feedback", json={"feedback": "negative"}).json()["feedback"] == "negative"
    assert api.http.put(f"{chat}/head", json={"message_id": sent["message_id"]}).json()["head"] == sent["message_id"]
    assert api.http.delete(reply).status_code == 200
    assert api.http.delete(reply).status_code == 404

    api.finished(api.send(prompt, sent["chat_id"]))
    assert [each["content"] for each in upstream.asked(prompt)[0]["messages"]] == ["Hello", prompt]
