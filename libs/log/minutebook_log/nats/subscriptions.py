"""Plain NATS subscriptions, on FastStream. Use them through `Bus.serve` and `Bus.listen`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import nats.errors
from faststream.message import StreamMessage
from faststream.nats import NatsBroker

from minutebook_runtime.concurrency import cancel_tasks, describe_without_message

logger = logging.getLogger(__name__)

Handler = Callable[[bytes], Awaitable[bytes | None]]
"""Takes a message's body and returns the reply, or None to send no reply."""


@asynccontextmanager
async def serve(
    broker: NatsBroker,
    subject: str,
    handler: Handler,
    reply: Callable[[str, bytes], Awaitable[None]],
    *,
    queue: str,
    concurrently: bool,
) -> AsyncIterator[None]:
    running = set[asyncio.Task[None]]()

    async def handle(message: StreamMessage[Any]) -> None:
        try:
            if (answer := await handler(message.body)) is not None:
                await reply(message.reply_to, answer)
        except Exception as error:
            logger.warning("A message on %s was not handled: %s", subject, describe_without_message(error))

    async def handle_in_task(message: StreamMessage[Any]) -> None:
        running.add(task := asyncio.create_task(handle(message)))
        task.add_done_callback(running.discard)

    # FastStream's own reply is off, since it would answer None with an empty message.
    subscriber = broker.subscriber(subject, queue=queue, decoder=_undecoded, no_reply=True, persistent=False)
    subscriber(handle_in_task if concurrently else handle)
    await subscriber.start()
    try:
        yield
    finally:
        with suppress(nats.errors.Error):
            await subscriber.stop()
        await cancel_tasks(*running)


async def _undecoded(message: StreamMessage[Any]) -> Any:
    return message
