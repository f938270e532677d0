"""An account with a library of its own."""

import json
from uuid import uuid4

from tests.support.api import Api, text_of


def chat_line(title, *texts, **fields):
    """A line of an export: one straight conversation."""
    messages = [
        {
            "id": f"m{index}",
            "parent_id": f"m{index - 1}" if index else None,
            "role": "assistant" if index % 2 else "user",
            "parts": [{"type": "text", "text": text}] if isinstance(text, str) else text,
        }
        for index, text in enumerate(texts)
    ]
    dates = dict.fromkeys(("created_at", "updated_at"), "2024-05-01T12:00:00Z")
    return {"format": "minutebook", "id": uuid4().hex, "title": title, "messages": messages, **dates, **fields}


def texts(chat):
    return [text_of(message) for message in chat["messages"]]


class LibraryUser(Api):
    def __init__(self, url, key, name):
        super().__init__(url, key)
        self.name = name

    def status(self, method, path, **body):
        return self.http.request(method, f"/minutebook{path}", json=body or None).status_code

    def patch(self, path, **body):
        return self.http.patch(f"/minutebook{path}", json=body).raise_for_status().json()

    def delete(self, path, **params):
        self.http.delete(f"/minutebook{path}", params=params).raise_for_status()

    def folder(self, name, **fields):
        return self.post("/folders", name=name, **fields)["id"]

    def chat(self, title, *notes, **filing):
        chat_id = self.post("/chats", title=title)["id"]
        for note in notes:
            self.send(note, chat_id, reply=False)
        if filing:
            self.patch(f"/chats/{chat_id}", **filing)
        return chat_id

    def titles(self, **params):
        return [chat["title"] for chat in self.get("/chats", **params)["data"]]

    def bring(self, *records, **params):
        body = b"\n".join(each if isinstance(each, bytes) else json.dumps(each).encode() for each in records)
        return self.http.post("/minutebook/chats/import", content=body, params=params).raise_for_status().json()

    def export(self):
        return self.http.get("/minutebook/chats/export").raise_for_status().content
