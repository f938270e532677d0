"""One chat, from the client's side."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from minutebook_cli.client.api import ApiClient, GatewayUnavailable

_RECONNECT_TIMEOUT = 60.0
_PAUSE = 0.25


@dataclass
class RemoteReply:
    """A reply on the gateway. `cursor` advances as the reply is read."""

    api: ApiClient
    chat_path: str
    id: str
    cursor: str

    def events(self) -> Iterator[dict[str, Any]]:
        """Yields events until the reply ends.

        It runs on without the client, so a dropped connection costs only a pause.
        """
        dropped_at = None
        while True:
            try:
                for event in self._from_cursor():
                    dropped_at = None
                    yield event
                    if event["type"] == "ReplyEnded":
                        return
            except GatewayUnavailable:
                dropped_at = dropped_at or time.monotonic()
                if time.monotonic() - dropped_at > _RECONNECT_TIMEOUT:
                    raise
            time.sleep(_PAUSE)

    def cancel(self) -> None:
        self.api.call("POST", f"{self.chat_path}/replies/{self.id}/cancel")

    def _from_cursor(self) -> Iterator[dict[str, Any]]:
        for frame in self.api.events(f"{self.chat_path}/events", self.cursor):
            if frame.event == "error":
                raise GatewayUnavailable(json.loads(frame.data)["error"]["message"])
            self.cursor = frame.id or self.cursor
            if frame.data and (event := json.loads(frame.data)).get("reply_id") == self.id:
                yield event


@dataclass
class Conversation:
    api: ApiClient
    model: str | None
    id: str | None
    """None until the first message, so that a look at the prompt leaves no empty chat."""

    def send(self, text: str) -> RemoteReply:
        if self.id is None:
            self.id = self.api.call("POST", "/chats", title=" ".join(text[:60].split()))["id"]
        path = f"/chats/{quote(str(self.id), safe='')}"
        accepted = self.api.call("POST", f"{path}/messages", content=text, model=self.model)
        return RemoteReply(self.api, path, accepted["reply_id"], accepted["cursor"])
