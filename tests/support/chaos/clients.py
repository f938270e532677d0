"""Clients that ask, read, drop, resume and cancel, and note down everything that they are shown."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

import aiohttp

from tests.support.upstream import script, text

LOST_CONNECTION = (aiohttp.ClientError, TimeoutError)


@dataclass
class ObservedReply:
    """`shows_reply_ended` is false for a stateless call that lost its gateway: it was shown only a beginning."""

    expected: str
    chat_id: str | None = None
    reply_id: str | None = None
    shown: str = ""
    shows_reply_ended: bool = False
    may_be_cancelled: bool = False


class ChaosClient:
    def __init__(self, session, urls, random, words):
        self._session, self._urls, self._random, self._words = session, urls, random, words
        self._chat_id = None

    async def converse(self, witnesses, done):
        while not done():
            words = self._random.randint(*self._words)
            cuts = [{"cut": self._random.randrange(words)}] if self._random.random() < 0.1 else []
            witnesses.append(witness := ObservedReply(text(words)))
            ask = self._stateless if self._random.random() < 0.2 else self._native
            await ask(witness, script(words=words, pace=0.1, fail=cuts))

    async def _native(self, witness, prompt):
        if self._chat_id is None or self._random.random() < 0.3:
            self._chat_id = (await self._post("/chats"))["id"]
        sent = await self._post(f"/chats/{self._chat_id}/messages", content=prompt)
        witness.chat_id, witness.reply_id, cursor = self._chat_id, sent["reply_id"], sent["cursor"]
        cancel_at = self._random.randrange(len(witness.expected)) if self._random.random() < 0.1 else None
        while not witness.shows_reply_ended:
            with suppress(*LOST_CONNECTION):
                events = self._url(f"/minutebook/chats/{self._chat_id}/events")
                async with self._session.get(events, headers={"last-event-id": cursor}) as response:
                    async for id, event in _events(response):
                        cursor = id or cursor
                        witness.shown += event["text"] if event.get("type") == "TextDelta" else ""
                        witness.shows_reply_ended = event.get("type") == "ReplyEnded"
                        if witness.shows_reply_ended or self._random.random() < 0.01:
                            break
                        if cancel_at is not None and len(witness.shown) >= cancel_at:
                            cancel_at, witness.may_be_cancelled = None, True
                            await self._post(f"/chats/{self._chat_id}/replies/{witness.reply_id}/cancel")
            await asyncio.sleep(0.05)

    async def _stateless(self, witness, prompt):
        body = {"messages": [{"role": "user", "content": prompt}], "stream": True}
        with suppress(*LOST_CONNECTION):
            async with self._session.post(self._url("/v1/chat/completions"), json=body) as response:
                witness.chat_id, witness.reply_id = (
                    response.headers.get("x-chat-id"),
                    response.headers.get("x-reply-id"),
                )
                async for _, chunk in _events(response):
                    for choice in chunk.get("choices", ()):
                        witness.shown += choice["delta"].get("content", "")
                        witness.shows_reply_ended = bool(choice["finish_reason"])

    async def _post(self, path, **body):
        headers = {"idempotency-key": uuid4().hex}
        while True:
            with suppress(*LOST_CONNECTION):
                async with self._session.post(self._url(f"/minutebook{path}"), json=body, headers=headers) as response:
                    if response.status != 503:
                        assert response.ok, await response.text()
                        return await response.json()
            await asyncio.sleep(0.05)

    def _url(self, path):
        return self._random.choice(self._urls) + path


async def _events(response):
    """A frame counts only once its blank line has come."""
    id = data = None
    async for line in response.content:
        if line.startswith(b"id: "):
            id = line[4:].strip().decode()
        elif line.startswith(b"data: {"):
            data = line[6:]
        elif line == b"\n" and data:
            yield id, json.loads(data)
            id = data = None
