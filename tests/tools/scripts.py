"""Prompts that make the scripted model call tools, and ways to read what came of it."""

import json
from pathlib import Path

from tests.support.upstream import script
from tests.support.waiting import wait_until

ANSWER = "That is all."


def ten_lines():
    guide = (Path(__file__).parents[2] / "docs/reference/plugins.md").read_text().partition("## A tool of your own")[2]
    return guide.partition("```python\n")[2].partition("```")[0]


def call(name, **arguments):
    return name, json.dumps(arguments)


def calling(*calls, first=(), then=(ANSWER,), **steps):
    """The model says `first`, makes the calls, and says `then` once it has their results."""
    made = [
        {"tool_calls": [{"index": index, "id": f"call_{index}", "function": {"name": name, "arguments": arguments}}]}
        for index, (name, arguments) in enumerate(calls)
    ]
    after = {"after_tools": {"deltas": list(then), "finish": "stop"}} if then else {}
    return script(**{"deltas": [*first, *made], "finish": "tool_calls", **after, **steps})


def send_calls(api, *calls, **body):
    return api.send(calling(*calls), **{"tool_ids": [name for name, _ in calls], **body})


def results_of(message):
    """In the order of the calls: the text that the model was given, and whether it is an error."""
    results = sorted((part for part in message["parts"] if part["type"] == "tool_result"), key=lambda r: r["call_id"])
    return [("".join(part["text"] for part in result["content"]), result["is_error"]) for result in results]


def endings_of(message):
    return [each["status"] for each in message["reply"]["calls"]]


def waiting_call(api, sent):
    return wait_until(lambda: next((c for c in api.reply(sent)["reply"]["calls"] if c["status"] == "waiting"), None))


def give(api, sent, step, **body):
    path = f"/minutebook/chats/{sent['chat_id']}/replies/{sent['reply_id']}/calls/{step['id']}/input"
    return api.http.post(path, json=body)


class Gate:
    """A file that the plug-in's slow tools wait for."""

    def __init__(self, path):
        self.path = str(path)

    def open(self):
        Path(self.path).touch()

    def callers(self):
        """The pid of the tools service, for each call so far."""
        calls = Path(f"{self.path}.calls")
        return [int(pid) for pid in calls.read_text().split()] if calls.exists() else []

    def reached(self, times=1):
        wait_until(lambda: len(self.callers()) >= times)

    def stopped(self):
        wait_until(Path(f"{self.path}.stopped").exists)
