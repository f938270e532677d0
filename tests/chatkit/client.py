"""A ChatKit client. The SDK's types check all that it sends and receives, and it keeps a thread as a page would."""

import copy
import json
import warnings
from contextlib import contextmanager

from chatkit import types
from pydantic import TypeAdapter

from tests.support.api import frames

_REQUEST, _EVENT = TypeAdapter(types.ChatKitReq), TypeAdapter(types.ThreadStreamEvent)
_DOCUMENTS = {
    "threads.get_by_id": types.Thread,
    "threads.update": types.Thread,
    "threads.list": types.Page[types.Thread],
    "items.list": types.Page[types.ThreadItem],
    "attachments.create": types.Attachment,
    "threads.sync_custom_action": types.SyncCustomActionResponse,
    "input.transcribe": types.TranscriptionResult,
}


def checked(body, adapter=_EVENT):
    """Valid, with no null and no field that the SDK would drop."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of its own widget classes.
        known = adapter.dump_python(adapter.validate_python(body), mode="json", exclude_none=True)
    assert _is_within(body, known), (body, known)
    return body


def _is_within(body, known):
    if isinstance(body, dict):
        return all(name in known and _is_within(value, known[name]) for name, value in body.items())
    return not isinstance(body, list) or all(map(_is_within, body, known))


def message(*content, attachments=(), quoted_text=None, **options):
    parts = [{"type": "input_text", "text": part} if isinstance(part, str) else part for part in content]
    quoted = {"quoted_text": quoted_text} if quoted_text else {}
    return {"content": parts, "attachments": list(attachments), "inference_options": options, **quoted}


def outline(events, item_type=None):
    """The names of the events in short: all, or those about the items of one type."""
    ids = {event["item"]["id"] for event in events if "item" in event and event["item"]["type"] == item_type}
    about = [each for each in events if not item_type or each.get("item", {}).get("id", each.get("item_id")) in ids]
    return [event.get("update", event)["type"].removeprefix("thread.item.").split("content_")[-1] for event in about]


def updates(events, ending):
    return [event["update"] for event in events if event.get("update", {}).get("type", "").endswith(ending)]


class ClientState:
    """What a page shows after these events. It is strict about the order that they come in."""

    def __init__(self):
        self.by_id, self.open = {}, set()

    @property
    def items(self):
        return list(self.by_id.values())

    def of(self, type):
        return [item for item in self.items if item["type"] == type]

    def apply(self, event):
        kind, event = event["type"].removeprefix("thread.item."), copy.deepcopy(event)
        id = event.get("item", {}).get("id", event.get("item_id"))
        if kind == "removed":
            self.open.discard(id)
            del self.by_id[id]
        elif kind == "updated":
            assert id in self.open
            _update(self.by_id[id], event["update"])
        elif kind in ("added", "done", "replaced"):
            assert kind != "replaced" or (id in self.by_id and id not in self.open)
            if kind == "done" and id in self.by_id:
                assert id in self.open
                assert _built(self.by_id[id]) == _built(event["item"]), "the updates do not add up to the item"
            self.by_id[id] = event["item"]
            (self.open.add if kind == "added" else self.open.discard)(id)

    def complete_call(self, result):
        if pending := [call for call in self.of("client_tool_call") if call["status"] == "pending"]:
            pending[-1] |= {"status": "completed"} | ({} if result is None else {"output": result})

    def drop_after(self, item_id):
        self.by_id = dict(list(self.by_id.items())[: list(self.by_id).index(item_id) + 1])


def _built(item):
    return item.get("content"), item.get("widget"), item.get("workflow", {}).get("tasks")


def _update(item, update):
    match update["type"].rpartition(".")[2], update:
        case "added", {"content_index": index}:
            assert index == len(item["content"])
            item["content"].append(update["content"])
        case "text_delta", {"content_index": index}:
            item["content"][index]["text"] += update["delta"]
        case "annotation_added", {"content_index": index}:
            assert update["annotation_index"] == len(item["content"][index]["annotations"])
            item["content"][index]["annotations"].append(update["annotation"])
        case "done", {"content_index": index}:
            assert item["content"][index] == update["content"]
        case "added", {"task_index": index}:
            assert index == len(item["workflow"]["tasks"])
            item["workflow"]["tasks"].append(update["task"])
        case "updated", {"task_index": index}:
            item["workflow"]["tasks"][index] = update["task"]
        case "value_delta", {"component_id": id}:
            (node,) = (node for node in _nodes(item["widget"]) if node.get("id") == id)
            node["value"] += update["delta"]
        case "updated", {"widget": widget}:
            item["widget"] = widget
        case _:
            item["image"] = update["image"]


def _nodes(node):
    yield node
    for child in node.get("children", ()):
        yield from _nodes(child)


class ChatKit:
    def __init__(self, api):
        self.api = api

    def post(self, type, **params):
        return self.api.http.post("/chatkit", json={"type": type, "params": params})

    def ask(self, type, **params):
        _REQUEST.validate_python({"type": type, "params": params})
        answer = self.post(type, **params)
        assert answer.status_code == 200, answer.text
        if type not in _DOCUMENTS:
            assert answer.json() == {}
            return None
        return checked(answer.json(), TypeAdapter(_DOCUMENTS[type]))

    @contextmanager
    def stream(self, type, **params):
        _REQUEST.validate_python(body := {"type": type, "params": params, "metadata": {"page": "test"}})
        with self.api.http.stream("POST", "/chatkit", json=body) as response:
            assert response.status_code == 200, response.read()
            assert response.headers["content-type"] == "text/event-stream"
            yield response.headers["x-chat-id"], (checked(frame.data) for frame in frames(response))

    def start(self, *content, **more):
        thread = ClientThread(self)
        thread.run("threads.create", input=message(*content, **more))
        return thread

    def upload(self, name, data, media_type):
        answer = self.api.http.post("/chatkit/files", files={"file": (name, data, media_type)})
        return checked(answer.raise_for_status().json(), TypeAdapter(types.Attachment))


class ClientThread(ClientState):
    """After each whole stream, it checks that a reload shows just what the events did."""

    def __init__(self, client):
        super().__init__()
        self.client, self.id, self.events = client, None, []

    @contextmanager
    def following(self, type, **params):
        def applied(events):
            for event in events:
                self.apply(event)
                self.events.append(event)
                yield event

        with self.client.stream(type, **params, **({"thread_id": self.id} if self.id else {})) as (id, events):
            self.id, self.events = id, []
            yield applied(events)

    def run(self, type, **params):
        with self.following(type, **params) as events:
            list(events)
        self.check()
        return self.events

    def check(self):
        assert not self.open
        assert _unsigned(self.items) == _unsigned(self.reload())

    def reload(self):
        return self.client.ask("items.list", thread_id=self.id, order="asc", limit=200)["data"]

    def say(self, *content, **more):
        return self.run("threads.add_user_message", input=message(*content, **more))

    def give(self, result):
        self.complete_call(result)
        return self.run("threads.add_client_tool_output", result=result)

    def answer(self, **input):
        return self.run("threads.add_structured_input", item_id=self.of("structured_input")[-1]["id"], input=input)

    def act(self, type, payload=None, **sender):
        return self.run("threads.custom_action", action={"type": type, "payload": payload}, **sender)

    def retry(self, item_id):
        self.drop_after(item_id)
        return self.run("threads.retry_after_item", item_id=item_id)

    @property
    def types(self):
        return [item["type"] for item in self.items]

    @property
    def text(self):
        return text_of(self.of("assistant_message")[-1])


def text_of(item):
    return "".join(part["text"] for part in item["content"])


def until(events, ending):
    return next(event for event in events if event.get("update", event)["type"].endswith(ending))


def _unsigned(items):
    """A signed URL changes on the hour."""
    return json.loads(json.dumps(items), object_hook=lambda fields: fields | {"preview_url": "preview_url" in fields})
