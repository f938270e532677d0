"""Records written straight into NATS, with no services: quick to load, and the same as a gateway would write."""

import random
from datetime import UTC, datetime

from minutebook_events.chat.events import (
    ChatCreated,
    CompletionEnded,
    CompletionRequested,
    MessageAdded,
    ReplyEnded,
    ReplyStarted,
)
from minutebook_events.envelope import Actor, Envelope, hash_of
from minutebook_events.options import Options
from minutebook_events.outcome import Timings, Usage
from minutebook_events.parts import Text
from minutebook_integrity.stream_rewriter import StreamRewriter
from minutebook_log.nats.messages import StoredMessage
from minutebook_log.record.codec import encode_entry
from minutebook_log.record.keys import ContentKey

OWNER = Actor(kind="account", id="acct_admin")
_WORDS = ["".join(random.Random(seed).choices("etaoinshrdlucmfw", k=3 + seed % 6)) for seed in range(5000)]


def prose(seed, words):
    return " ".join(random.Random(seed).choices(_WORDS, k=words))


def chat_entries(chat_id, turns=2, question=None):
    """Each turn is two entries and five events."""
    parent = None
    for turn in range(turns):
        asked, reply, ids = f"msg_{chat_id}_{turn}", f"reply_{chat_id}_{turn}", {"model": "m"}
        ids |= {"reply_id": reply, "completion_id": f"cmpl_{chat_id}_{turn}"}
        parts = (Text(text=question or prose(asked, 15)),)
        yield [
            *([] if turn else [ChatCreated(chat_id=chat_id, owner=OWNER.id, door="native")]),
            MessageAdded(message_id=asked, parent_id=parent, role="user", parts=parts),
            ReplyStarted(reply_id=reply, parent_id=asked, model="m"),
            CompletionRequested(options=Options(), seed=turn, **ids),
        ]
        outcome = {"usage": Usage(input_tokens=20, output_tokens=80), "timings": _timings(), "claims": ()}
        yield [
            CompletionEnded(reason="stop", parts=(Text(text=prose(reply, 60)),), **outcome, **ids),
            ReplyEnded(reply_id=reply, status="finished"),
        ]
        parent, question = reply, None


def _timings():
    now = datetime.now(UTC)
    return Timings.model_validate({name: now for name, field in Timings.model_fields.items() if field.is_required()})


class RecordSeeder:
    """Replaces the record and the keys."""

    def __init__(self, bus, nats):
        self._record, self._keys = StreamRewriter(bus, nats, "record"), StreamRewriter(bus, nats, "keys")

    async def __aenter__(self):
        await self._record.empty()
        await self._keys.empty()
        await self._keys.add(StoredMessage("system", 1, 0, ContentKey.random().secret))
        return self

    async def __aexit__(self, *_):
        await self._keys.finish()
        await self._record.finish()

    async def write(self, subject, entries, *, erased=False):
        await self.store([encoded(subject, entries, erased=erased)])

    async def store(self, subjects):
        """What `encoded` gave. They take turns, as chats do that go on at the same time."""
        for subject, secret, _ in subjects:
            await self._keys.add(StoredMessage(subject, self._keys.sequence + 1, 0, secret))
        lasts = {}
        for number in range(max(len(entries) for _, _, entries in subjects)):
            for subject, _, entries in subjects:
                if number < len(entries):
                    stored = StoredMessage(subject, self._record.sequence + 1, lasts.get(subject, 0), entries[number])
                    await self._record.add(stored)
                    lasts[subject] = stored.sequence


def encoded(subject, entries, *, erased=False):
    key, chain = ContentKey.random(), []
    for number, events in enumerate(entries, 1):
        previous = hash_of(chain[-1]) if chain else None
        envelope = Envelope(subject=subject, number=number, previous=previous, time=datetime.now(UTC), actor=OWNER)
        chain.append(encode_entry(envelope, events, key))
    return subject, b"" if erased else key.secret, chain
