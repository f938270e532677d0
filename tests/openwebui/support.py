"""Documents, and the steps that a script for Open WebUI takes."""

from contextlib import contextmanager

import httpx
import pytest
from owui_client.models.chats import ChatForm

from tests.support.waiting import poll_until


def message(id, parent, role, content, **more):
    fields = {"id": id, "parentId": parent, "childrenIds": [], "role": role, "content": content}
    return fields | {"timestamp": 1_760_000_000_123} | more


def placeholder(id, parent):
    return message(id, parent, "assistant", f"[RESPONSE] {id}", done=True, model="plain")


def document(*messages, **keys):
    """With the last message current, and all of them in the flat list too."""
    tree = {each["id"]: each | {"childrenIds": []} for each in messages}
    for each in messages:
        if each["parentId"] in tree:
            tree[each["parentId"]]["childrenIds"].append(each["id"])
    history = {"currentId": messages[-1]["id"] if messages else None, "messages": tree}
    return {"title": "New Chat", "history": history, "messages": list(tree.values())} | keys


def chain(length):
    roles = ("user", "assistant")
    return [message(f"m{n:05}", f"m{n - 1:05}" if n else None, roles[n % 2], f"text {n:05}") for n in range(length)]


async def create(client, *messages, folder_id=None, **keys):
    return await client.chats.create_new(ChatForm(chat=document(*messages, **keys), folder_id=folder_id))


async def save(client, chat_id, sent):
    return await client.chats.update(chat_id, ChatForm(chat=sent))


async def asked(client, prompt, **keys):
    """A chat with a question, `q`, and a placeholder for its answer, `a`."""
    return await create(client, message("q", None, "user", prompt), placeholder("a", "q"), **keys)


async def complete(client, chat_id, **keys):
    body = {"model": "plain", "messages": [], "chat_id": chat_id, "id": "a", "stream": True}
    return await client.root.chat_completions(body | keys)


async def stored(client, chat_id):
    return messages_of(await client.chats.get(chat_id))


def messages_of(chat):
    return chat.chat["history"]["messages"]


async def tasks(client, chat_id):
    return (await client.tasks.list_tasks_by_chat(chat_id))["task_ids"]


async def has_said(client, chat_id, text, id="a"):
    return (await poll_until(lambda: stored(client, chat_id), lambda messages: messages[id]["content"] == text))[id]


async def finished(client, chat_id):
    """Waits until the chat has no task, and then reads it once."""
    await poll_until(lambda: tasks(client, chat_id), lambda ids: not ids)
    return await client.chats.get(chat_id)


@contextmanager
def refused(status):
    with pytest.raises(httpx.HTTPStatusError) as caught:
        yield
    assert caught.value.response.status_code == status
    assert caught.value.response.json()["detail"]


def titles(rows):
    return [row["title"] if isinstance(row, dict) else row.title for row in rows]
