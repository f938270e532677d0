import asyncio
import json
from datetime import datetime
from pathlib import Path

import httpx
import pytest
from aiohttp import web
from owui_client.models.chats import ChatForm
from owui_client.models.configs import ToolServersConfigForm
from owui_client.models.folders import FolderForm

from tests.openwebui.support import (
    asked,
    chain,
    complete,
    create,
    finished,
    has_said,
    message,
    messages_of,
    refused,
    stored,
    tasks,
)
from tests.support.upstream import GREETING, script, text
from tests.support.waiting import poll_until

ALL_CHORES = {"title_generation": True, "tags_generation": True, "follow_up_generation": True}


def calling(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}
    after = {"deltas": ["Done."], "finish": "stop"}
    return script(deltas=[{"reasoning_content": "Hmm."}, call], finish="tool_calls", after_tools=after)


def roles_and_texts(request):
    return [(each["role"], each["content"]) for each in request["messages"]]


async def test_the_base_flow(client, api, deployment, upstream):
    prompt = script(words=5, hold=3)
    folder = await client.folders.create_folder(FolderForm(name="Work", data={"system_prompt": "In {{PLACE}}."}))
    chat = await asked(client, prompt, folder_id=folder.id)

    def active(caller):
        body = {"chat_ids": [chat.id, "other"]}
        return caller.http.post("/api/v1/tasks/active/chats", json=body).json()["active_chat_ids"]

    handle = await client.chats.chat_completion(
        {
            "model": "plain",
            "chat_id": chat.id,
            "id": "a",
            "parent_id": "q",
            "stream": True,
            "tool_servers": [],
            "parent_message": {"id": "q", "role": "user", "content": "The stored text wins."},
            "messages": [{"role": "system", "content": "For {{USER_NAME}}, {{UNKNOWN}}."}],
            "variables": {"{{USER_NAME}}": "{{PLACE}}", "{{PLACE}}": "Oslo"},
            "tool_ids": ["web_search", "calculator"],
            "background_tasks": ALL_CHORES,
        }
    )

    assert handle.model_dump() == {"status": True, "task_id": (await tasks(client, chat.id))[0]}
    assert (await has_said(client, chat.id, text(3)))["done"] is False
    assert (active(api), active(deployment.api)) == ([chat.id], [])
    assert [row.active for row in await client.chats.get_list(include_folders=True)] == [True]
    upstream.release(prompt)
    after = await finished(client, chat.id)
    reply, (request,) = messages_of(after)["a"], upstream.asked(prompt)
    assert active(api) == []
    assert (reply["content"], reply["done"], reply["parentId"]) == (text(5).strip(), True, "q")
    assert (reply["timestamp"], reply["usage"]["completion_tokens"]) == (1_760_000_000_123, 5)
    assert after.chat["messages"] == chat.chat["messages"]
    assert after.title == prompt  # The scripted model answers a chore with no JSON.
    assert roles_and_texts(request) == [("system", "In Oslo.\nFor {{PLACE}}, {{UNKNOWN}}."), ("user", prompt)]
    assert [tool["function"]["name"] for tool in request["tools"]] == ["calculator"]


async def test_chores_give_a_title_tags_and_follow_ups_before_the_task_ends(client, upstream):
    answers = {"title": "Fjords", "tags": ["Travel Plans"], "follow_ups": ["When?"]}
    chat = await asked(client, "Norway")

    with upstream.answering("<conversation>\nUser: Norway", json.dumps(answers)):
        await complete(client, chat.id, background_tasks=ALL_CHORES)
        after = await finished(client, chat.id)

    assert (after.title, after.chat["title"], after.meta) == ("Fjords", "Fjords", {"tags": ["travel_plans"]})
    assert messages_of(after)["a"]["followUps"] == ["When?"]
    assert [request["stream"] for request in upstream.requests if "Norway" in str(request)] == [True, *[False] * 3]


async def test_a_title_flag_that_is_false_makes_the_question_the_title(client):
    chat = await asked(client, "Where are the fjords?")

    await complete(client, chat.id, background_tasks={"title_generation": False})

    assert (await finished(client, chat.id)).title == "Where are the fjords?"


async def test_the_prompt_is_the_stored_path_and_params_reach_the_model(client, upstream):
    prompt = script(words=1)
    sent = await create(client, *chain(2), message("side", "m00000", "assistant", "another branch"))
    await client.chats.update(sent.id, ChatForm(chat={}, variables={"team": "Blue"}))
    system = {"role": "system", "content": "{{chat.variables.team}} {{CURRENT_DATE}}"}

    handle = await complete(
        client,
        sent.id,
        session_id="s",
        user_message={"id": "q", "parentId": "m00001", "role": "user", "content": prompt},
        messages=[system, {"role": "user", "content": "ignored"}],
        params={"temperature": 0.25, "top_k": 7, "function_calling": "native", "stream_response": False},
    )

    after, (request,) = await finished(client, sent.id), upstream.asked(prompt)
    (_, instructions), *path = roles_and_texts(request)
    assert handle == {"status": True, "task_id": handle["task_id"], "task_ids": [handle["task_id"]], "chat_id": sent.id}
    assert (after.current_message_id, messages_of(after)["q"]["childrenIds"]) == ("a", ["a"])
    assert path == [("user", "text 00000"), ("assistant", "text 00001"), ("user", prompt)]
    assert instructions.startswith("Blue ") and datetime.fromisoformat(instructions.removeprefix("Blue "))
    assert (request["temperature"], request["top_k"]) == (0.25, 7)
    assert not request.keys() & {"function_calling", "stream_response", "params"}


async def test_a_call_that_names_no_question_adds_its_own_last_message(client):
    chat = await create(client, *chain(2))

    await complete(client, chat.id, messages=[{"role": "user", "content": "And now?"}])

    messages = messages_of(await finished(client, chat.id))
    question = messages[messages["a"]["parentId"]]
    assert (question["content"], question["parentId"]) == ("And now?", "m00001")


async def test_the_server_makes_the_chat_and_each_model_writes_a_sibling(client, upstream):
    prompt, folder = (
        script(words=2),
        await client.folders.create_folder(FolderForm(name="New", data={"system_prompt": "Hi"})),
    )
    slots = [{"model_id": "plain", "message_id": "x"}, {"model_id": "other", "message_id": "y"}]

    handle = await complete(
        client,
        None,
        id=None,
        parent_id=None,
        session_id="s",
        folder_id=folder.id,
        message_ids=slots,
        user_message={"id": "q", "role": "user", "content": prompt},
    )

    chat = await finished(client, handle["chat_id"])
    messages = messages_of(chat)
    assert (len(set(handle["task_ids"])), chat.folder_id, messages["q"]["childrenIds"]) == (2, folder.id, ["x", "y"])
    assert [(messages[id]["model"], messages[id]["content"]) for id in "xy"] == [("plain", "w0 w1"), ("other", "w0 w1")]
    prompts = {request["model"]: roles_and_texts(request) for request in upstream.asked(prompt)}
    assert prompts == {model: [("system", "Hi"), ("user", prompt)] for model in ("plain", "other")}


async def test_a_call_with_no_stored_chat_is_answered_as_openai_does_and_is_in_no_list(client):
    body = {"model": "plain", "messages": [{"role": "user", "content": "Hi"}]}

    whole, local = await client.root.chat_completions(body), await client.chats.chat_completion(body)
    aliased = await client.chats.chat_completion_api(body)
    streamed = await client.root.chat_completions(body | {"stream": True})

    assert {each[0]["message"]["content"] for each in (whole["choices"], local.choices, aliased.choices)} == {GREETING}
    assert streamed.endswith("data: [DONE]\n\n")
    assert await client.chats.get_list() == await client.chats.get_all() == await client.chats.search("Hi") == []


async def test_a_local_chat_with_a_session_has_a_task_that_can_be_stopped(client):
    messages = [{"role": "user", "content": script(words=2, hold=1)}]

    handle = await complete(client, "local:1", session_id="s", messages=messages)

    assert await tasks(client, "local:1") == [handle["task_id"]]
    assert (await client.tasks.stop_tasks_by_chat_api("local:1"))["status"] is True
    assert await tasks(client, "local:1") == await client.chats.get_list() == []


async def test_a_blocking_call_gives_the_completion_and_stores_it(client):
    chat = await asked(client, "Hi")

    answer = await complete(client, chat.id, stream=False)

    assert answer["choices"][0]["message"]["content"] == (await stored(client, chat.id))["a"]["content"] == GREETING


async def test_a_blocking_call_lists_no_task_and_finishes_though_its_caller_hangs_up(client, upstream):
    prompt = script(words=3, hold=1)
    chat = await asked(client, prompt)
    call = asyncio.create_task(complete(client, chat.id, stream=False))
    await has_said(client, chat.id, text(1))

    call.cancel()
    await asyncio.gather(call, return_exceptions=True)

    assert await tasks(client, chat.id) == []
    upstream.release(prompt)
    await has_said(client, chat.id, text(3).strip())


async def test_a_stop_keeps_the_text_as_it_is_and_closes_the_models_connection(client, admin, upstream):
    prompt = script(words=5, hold=2)
    chat = await asked(client, prompt)
    task = (await complete(client, chat.id, background_tasks=ALL_CHORES))["task_id"]
    await has_said(client, chat.id, text(2))
    assert task in (await admin.tasks.list_tasks())["tasks"]

    assert (await admin.tasks.stop_task_api(task))["status"] is True

    reply = (await stored(client, chat.id))["a"]
    assert (reply["content"], reply["done"], reply["output"][0]["status"]) == (text(2), True, "incomplete")
    assert await tasks(client, chat.id) == await tasks(client, "no such chat") == []
    assert [(await client.tasks.stop_task(id))["status"] for id in (task, "unknown")] == [False, False]
    await poll_until(lambda: asyncio.to_thread(upstream.connections, prompt), lambda open: not open)


async def test_a_broken_stream_leaves_its_text_and_an_error(client):
    chat = await asked(client, script(words=4, fail=[{"error": 2}]))

    await complete(client, chat.id)

    reply = messages_of(await finished(client, chat.id))["a"]
    assert (reply["content"], reply["done"]) == (text(2), True)
    assert "scripted failure" in reply["error"]["content"]


@pytest.mark.parametrize("status", [400, 404, 500])
async def test_a_models_error_in_a_stateless_call_has_its_status_and_openais_shape(client, status):
    with pytest.raises(httpx.HTTPStatusError) as caught:
        await complete(client, None, messages=[{"role": "user", "content": script(fail=[{"status": status}])}])

    assert caught.value.response.status_code == status
    assert "scripted failure" in caught.value.response.json()["error"]["message"]


async def test_bad_completions_are_refused_and_change_nothing(client):
    chat = await asked(client, "Hi")

    for status, keys in [
        (404, {"chat_id": "unknown"}),
        (400, {"model": "unknown"}),
        (400, {"message_ids": [{"model_id": "plain", "message_id": "a"}, {"model_id": "unknown", "message_id": "b"}]}),
        (400, {"message_ids": [{"message_id": "a"}, {"message_id": "a"}]}),
        (400, {"params": {"temperature": 99}}),
        (409, {"id": "q", "parent_id": "q"}),
        (404, {"id": "b", "parent_id": "unknown"}),
        (422, {"user_message": {"content": "no id"}}),
        (422, {"chat_id": None}),
    ]:
        with refused(status):
            await complete(client, keys.pop("chat_id", chat.id), **keys)

    assert await client.chats.get(chat.id) == chat


async def test_of_several_completions_onto_one_placeholder_one_wins(client):
    chat = await asked(client, "Hi")

    outcomes = await asyncio.gather(*(complete(client, chat.id) for _ in range(4)), return_exceptions=True)

    assert [each.response.status_code for each in outcomes if isinstance(each, Exception)] == [409] * 3
    await finished(client, chat.id)
    with refused(409):
        await complete(client, chat.id)


async def test_output_lists_reasoning_calls_results_and_text_in_order(client):
    chat = await asked(client, calling("calculator", expression="6 * 7"))

    await complete(client, chat.id, tool_ids=["calculator"])

    reply = messages_of(await finished(client, chat.id))["a"]
    thought, call, result, said = reply["output"]
    assert [(item["type"], item["status"]) for item in reply["output"]] == [
        (kind, "completed") for kind in ("reasoning", "function_call", "function_call_output", "message")
    ]
    assert (thought["content"][0]["text"], said["content"][0]["text"], reply["content"]) == ("Hmm.", "Done.", "Done.")
    assert (call["name"], call["call_id"]) == ("calculator", result["call_id"])
    assert "42" in result["output"][0]["text"]


@pytest.fixture
async def weather_url():
    city = {"name": "city", "in": "path", "required": True, "schema": {"type": "string"}}
    spec = {"openapi": "3.1.0", "paths": {"/weather/{city}": {"get": {"operationId": "weather", "parameters": [city]}}}}

    async def serve(request):
        seen = {"path": request.path, "key": request.headers.get("authorization")}
        return web.json_response(spec if request.path == "/openapi.json" else seen)

    runner = web.ServerRunner(web.Server(serve), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    await runner.cleanup()


async def test_a_tool_server_that_an_admin_posts_can_be_used_by_anyone(client, admin, weather_url):
    connection = {"url": weather_url, "path": "openapi.json", "auth_type": "bearer", "key": "k"}
    form = ToolServersConfigForm(TOOL_SERVER_CONNECTIONS=[connection | {"info": {"id": "w", "name": "Weather"}}])
    with refused(401):
        await client.configs.set_tool_servers_config(form)
    assert await admin.configs.set_tool_servers_config(form) == await admin.configs.get_tool_servers_config() == form
    assert ("server:w", "Weather") in [(tool.id, tool.name) for tool in await client.tools.get_tools()]
    chat = await asked(client, calling("weather", city="Oslo"))

    await complete(client, chat.id, tool_ids=["server:w"])

    result = messages_of(await finished(client, chat.id))["a"]["output"][2]["output"][0]["text"]
    assert json.loads(result) == {"path": "/weather/Oslo", "key": "Bearer k"}
    await admin.configs.set_tool_servers_config(ToolServersConfigForm(TOOL_SERVER_CONNECTIONS=[]))
    await poll_until(client.tools.get_tools, lambda tools: "server:w" not in [tool.id for tool in tools])


@pytest.mark.parametrize("chore", ["title", "tags", "follow_ups"])
async def test_a_chore_can_be_asked_for_by_itself(client, upstream, chore):
    body = {"model": "plain", "messages": [{"role": "user", "content": f"About {chore}"}]}

    answer = await getattr(client.tasks, f"generate_{chore}")(body)

    assert answer["choices"][0]["message"]["content"] == GREETING
    assert any(
        f"About {chore}" in (last := r["messages"][-1]["content"]) and f'"{chore}"' in last
        for r in upstream.requests[-5:]
    )


async def test_the_server_tells_its_version_and_models(client):
    assert (await client.root.get_version())["version"]
    assert await client.root.health() == {"status": True}
    assert [(card["id"], card["name"]) for card in (await client.root.get_models())["data"]] == [
        ("plain",) * 2,
        ("other",) * 2,
    ]
    assert (await client.chats.chat_completed({"any": 1})).any == 1


def test_the_example_in_the_docs_prints_a_reply(api, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/reference/open-webui.md").read_text()
    example = page.split("```python")[1].split("```")[0]
    monkeypatch.setenv("MINUTEBOOK_ADMIN_KEY", api.key)

    exec(example.replace("http://127.0.0.1:8600", api.url), {})

    assert capsys.readouterr().out == f"{GREETING}\n"
