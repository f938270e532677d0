"""A reply that is requested, and that no worker has."""

from uuid import uuid4

from minutebook_events.chat.commands import AddMessages, CreateChat, MessageDraft, RequestReply
from minutebook_events.envelope import Actor
from minutebook_events.options import Options
from minutebook_events.parts import Text
from minutebook_log.jobs.step_coordinator import jobs_of
from minutebook_log.live.cursor import FeedCursor, StreamPosition

OWNER = Actor(kind="account", id="owner")


async def requested(log):
    """Its job, and the cursor just past its request."""
    chat_id, step_id = uuid4().hex, uuid4().hex
    loaded = await log.chats.execute(
        chat_id,
        OWNER,
        CreateChat(chat_id, door="native"),
        AddMessages({"question": MessageDraft("user", (Text(text="Hello?"),))}),
        RequestReply("reply", step_id, uuid4().hex, Options(), seed=1),
    )
    return jobs_of(loaded.state, "reply")[0], FeedCursor(
        StreamPosition(loaded.sequence + 1), {step_id: StreamPosition()}
    )
