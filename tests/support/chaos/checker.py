"""Compares what clients were shown with the deltas, the record, the views and the mirror."""

from collections import Counter
from contextlib import aclosing

import asyncpg

from minutebook_events.chat.events import ReplyEnded, ReplyStarted
from minutebook_events.parts import text_of
from minutebook_events.progress import CompletionClosed
from minutebook_views.database import Database
from minutebook_views.queries import Views


async def check(log, postgres_url, witnesses):
    """Every fault that was found, in words; and how many replies ended in each way, or changed hands."""
    faults, tally = [], Counter()
    for witness in witnesses:
        if witness.reply_id:
            faults += await _reply_faults(log, witness, tally)
    faults += await _ending_faults(log)
    async with Database.open(postgres_url) as database:
        views, last = Views(database), await log.record.head()
        for chat_id in {witness.chat_id for witness in witnesses} - {None}:
            if (await views.chat(chat_id, as_of=last))[0] != (await log.chats.load(chat_id)).state:
                faults.append(f"the view of {chat_id} differs from its log")
        faults += [
            f"stuck: {reply.reply_id} is listed as active" for reply in await views.active_replies(None, as_of=last)
        ]
    return faults + await mirror_faults(log, postgres_url), tally


async def _reply_faults(log, witness, tally):
    message = (await log.chats.load(witness.chat_id)).state.messages[witness.reply_id]
    status, stored = message.reply.status, text_of(message.parts)
    run = await (await log.deltas.of(witness.chat_id, message.reply.completions[0].id)).catch_up()
    tally.update({status: 1, "taken over": len(run.claims) > 1})
    allowed = ("finished", "cancelled") if witness.may_be_cancelled else ("finished",)
    checks = {
        f"ended as {status}": status in allowed,
        "its text is lost or doubled": stored == witness.expected
        if status == "finished"
        else witness.expected.startswith(stored),
        "its client was shown other text": stored == witness.shown
        if witness.shows_reply_ended
        else stored.startswith(witness.shown),
        "its deltas differ from its outcome": text_of(run.parts) == stored,
        "it was not closed exactly once": len(run.all(CompletionClosed)) == 1 and run.closed,
    }
    return [f"{witness.reply_id}: {fault}" for fault, holds in checks.items() if not holds]


async def _ending_faults(log):
    """Covers the replies too whose request was stored but never answered."""
    started, ended = Counter(), Counter()
    for stored in await _whole_record(log):
        for event in (await log.record.entry(stored)).events:
            if isinstance(event, ReplyStarted | ReplyEnded):
                (started if isinstance(event, ReplyStarted) else ended)[event.reply_id] += 1
    return [
        f"{id} began {started[id]} and ended {ended[id]} times"
        for id in started | ended
        if not started[id] == ended[id] == 1
    ]


async def mirror_faults(log, postgres_url):
    record = [(stored.sequence, stored.data) for stored in await _whole_record(log)]
    connection = await asyncpg.connect(postgres_url)
    mirror = await connection.fetch("select sequence, data from entries order by sequence")
    await connection.close()
    return [] if list(map(tuple, mirror)) == record else ["the mirror differs from the record"]


async def _whole_record(log):
    last, record = await log.record.head(), []
    async with aclosing(log.record.follow(">")) as batches:
        while not record or record[-1].sequence < last:
            record += await anext(batches)
    return record
