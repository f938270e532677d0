import json

from minutebook_log.nats.stream import Stream
from tests.library.user import chat_line, texts
from tests.support.upstream import script
from tests.support.waiting import wait_until


def test_filing_a_chat_is_not_an_update_of_it(user):
    first, _ = user.chat("first"), user.chat("second")
    before = user.get(f"/chats/{first}")

    after = user.patch(f"/chats/{first}", title="renamed", pinned=True, tags=["a"], folder_id=user.folder("F"))

    assert (after["title"], after["pinned"], after["updated_at"]) == ("renamed", True, before["updated_at"])
    assert user.titles() == ["second", "renamed"]


def test_lists_are_filtered_by_pin_archive_share_door_and_activity(user, upstream):
    user.chat("pinned", pinned=True)
    user.chat("archived", archived=True)
    user.post(f"/chats/{user.chat('shared')}/share")
    sent = user.send(prompt := script(words=1, hold=0), user.chat("active"))
    user.complete("Hello")

    for switch in ("pinned", "archived", "shared", "active"):
        assert user.titles(**{switch: True}) == [switch]
        assert len(user.titles(**{switch: False}, door="native")) == 3
    assert (user.titles(door="openai"), len(user.titles())) == ([None], 5)

    upstream.release(prompt)
    user.finished(sent)
    assert user.titles(active=True) == []


def test_every_order_pages_through_chats_of_several_doors_with_equal_dates(user):
    titles = ["b", "A", "é", "C", "d"]
    user.bring(*(chat_line(title, door=("native", "openai")[index % 2]) for index, title in enumerate(titles)))

    for order in ("updated", "created", "title"):
        seen, page = [], {"next": None}
        for _ in range(3):
            page = user.get("/chats", order=order, limit=2, **{"after": page["next"]} if seen else {})
            seen += [chat["title"] for chat in page["data"]]
        assert (sorted(seen), page["next"]) == (sorted(titles), None)
    assert seen == ["A", "b", "C", "d", "é"] == user.titles(order="title", direction="desc")[::-1]


def test_a_page_goes_on_from_its_place_though_its_last_chat_has_been_updated(user):
    _, middle, _ = map(user.chat, "abc")
    page = user.get("/chats", limit=2)
    user.send("News", middle, reply=False)

    assert user.titles(after=page["next"]) == ["a"]


def test_a_tag_is_listed_while_a_chat_has_it(user):
    first, second = user.chat("first", tags=["To Do", "to do", "x\0"]), user.chat("second", add_tags=["TO DO"])

    assert user.get("/tags")["data"][0] == {"id": "to_do", "name": "To Do", "chats": 2}
    assert user.titles(tag=["to do", "x\0"]) == ["first"]
    assert user.status("PATCH", f"/chats/{first}", add_tags=["None"]) == 400

    user.patch(f"/chats/{second}", remove_tags=["to_do"])
    user.delete(f"/chats/{first}")
    assert user.get("/tags")["data"] == []


def test_a_deleted_chat_stops_and_is_in_no_list_search_or_share(user):
    sent = user.send(script(words=2, hold=1), user.chat("doomed", "secret"))
    path = f"/chats/{sent['chat_id']}"
    share_id = user.post(f"{path}/share")["share"]["id"]

    user.delete(path)

    assert user.reply(sent)["reply"]["status"] == "cancelled"
    assert user.titles() == user.titles(search="secret") == []
    for method, route in [("GET", f"/shares/{share_id}"), ("POST", f"{path}/clone"), ("DELETE", path)]:
        assert user.status(method, route) == 404


def test_a_bulk_change_takes_only_the_callers_matching_chats(user, new_user):
    user.bring(*(chat_line(str(index), tags=["old"]) for index in range(20)), chat_line("new"))
    (other := new_user()).chat("theirs", tags=["old"])

    assert user.post("/chats/bulk", action="archive", where={"tag": ["old"]}) == {"chats": 20}
    assert user.titles(archived=False) == ["new"]
    assert user.status("POST", "/chats/bulk", action="delete", where={"archive": True}) == 400
    assert user.post("/chats/bulk", action="delete", where={"archived": True}) == {"chats": 20}
    assert (user.titles(), other.titles(archived=False)) == (["new"], ["theirs"])


def test_a_share_is_a_snapshot_until_it_is_refreshed_or_withdrawn(user, new_user):
    chat_id, reader = user.chat("shared", "one"), new_user()
    share = f"/shares/{user.post(f'/chats/{chat_id}/share')['share']['id']}"
    user.send("two", chat_id, reply=False)

    assert texts(reader.get(share)) == ["one"]
    user.post(f"/chats/{chat_id}/share")
    assert texts(reader.get(share)) == ["one", "two"]
    user.delete(f"/chats/{chat_id}/share")
    user.post(f"/chats/{chat_id}/share")
    assert reader.status("GET", share) == 404


def test_a_share_ends_with_its_owners_account(user, new_user, deployment):
    chat_id, reader = user.chat("shared"), new_user()
    share = f"/shares/{user.post(f'/chats/{chat_id}/share')['share']['id']}"
    assert reader.status("GET", share) == 200

    deployment.api.http.delete(f"/minutebook/users/{user.name}").raise_for_status()

    assert reader.status("GET", share) == 404


def test_a_share_leaves_out_hidden_context_and_the_folders_prompt(user, new_user):
    user.bring(chat_line("a", [{"type": "hidden_context", "content": "secret"}, {"type": "text", "text": "open"}]))
    chat_id = user.get("/chats")["data"][0]["id"]
    user.patch(f"/chats/{chat_id}", folder_id=user.folder("F", system_prompt="secret"))
    user.finished(user.send("Hello", chat_id))

    shown = new_user().get(f"/shares/{user.post(f'/chats/{chat_id}/share')['share']['id']}")

    assert texts(shown) == ["open", "Hello", "Hello from the script."]
    assert "secret" not in json.dumps(shown)


def test_a_look_at_a_share_is_recorded_unless_it_is_the_owners(user, new_user, deployment):
    chat_id = user.chat("shared")
    share = f"/shares/{user.post(f'/chats/{chat_id}/share')['share']['id']}"

    async def looks(log):
        stream = Stream(log.bus, "record")
        entries = [
            each for name in await stream.subjects("audit.*") async for batch in stream.read(name) for each in batch
        ]
        return sum(chat_id.encode() in entry.data and b'"how":"share"' in entry.data for entry in entries)

    user.get(share)
    assert deployment.on_log(looks) == 0
    new_user().get(share)
    assert deployment.on_log(looks) == 1


def test_a_clone_keeps_the_tree_and_the_filing_and_goes_its_own_way(user):
    chat_id = user.chat("Plans", folder_id=user.folder("F"), pinned=True, tags=["a"])
    user.finished(user.send("Hello", chat_id))

    clone = user.post(f"/chats/{chat_id}/clone")
    user.send("More", clone["id"], reply=False)
    original = user.get(f"/chats/{chat_id}")

    assert (clone["title"], clone["origin"]["chat_id"]) == ("Clone of Plans", chat_id)
    assert all(clone[field] == original[field] for field in ("folder_id", "pinned", "tags", "head"))
    assert texts(user.get(f"/chats/{clone['id']}")) == [*texts(original), "More"]
    assert clone["messages"][1]["extras"] == {"model": "plain"}


def test_a_fork_goes_on_from_its_message_with_earlier_tool_results_in_place(user, upstream):
    reply = [
        {"type": "tool_call", "id": "c", "name": "add", "arguments": "{}"},
        {"type": "tool_result", "call_id": "c", "content": [{"type": "text", "text": "4"}]},
        {"type": "text", "text": "Four."},
    ]
    user.bring(chat_line("Sums", "2+2?", reply, "Left behind"))
    path, prompt = f"/chats/{user.get('/chats')['data'][0]['id']}/fork", script()

    fork = user.post(path, message_id="m1")
    user.send(prompt, fork["id"])

    asked = wait_until(lambda: upstream.asked(prompt))[0]["messages"]
    assert [message["role"] for message in asked] == ["user", "assistant", "tool", "assistant", "user"]
    assert fork["title"] == "Sums (fork)"
    assert user.status("POST", path, message_id="missing") == 404


def test_ids_and_filters_of_any_shape_are_refused_or_match_nothing(user):
    user.chat("a")

    assert user.titles(door="\0") == user.titles(tag="'") == user.titles(search="folder:\0") == []
    for path in (
        "/shares/%00",
        "/chats?after=%00",
        "/chats?folder_id=%00",
        "/folders/%00",
        "/chats?after=a." + "9" * 30,
    ):
        assert user.status("GET", path) == 404
    assert user.titles(after="a." + "9" * 18) == ["a"]
