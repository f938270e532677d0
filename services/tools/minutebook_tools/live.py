"""One call while it runs: what its tool knows of it, and the way from the tool to the log."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from threading import Event
from typing import Any, TypeAlias, TypeVar

from minutebook_events.base import JsonObject, Value
from minutebook_events.chat.state import Chat
from minutebook_events.json_text import parse_json
from minutebook_events.options import Options
from minutebook_events.tool_progress import PartShown, ToolClosed, ToolProgressed, WidgetTextDelta
from minutebook_log.files import Files, StoredFile
from minutebook_log.jobs import Job
from minutebook_tools.asides import Asides
from minutebook_tools.base import ToolError
from minutebook_tools.outbox import Outbox

Listener: TypeAlias = Callable[[str], None] | None

_V = TypeVar("_V", bound=Value)
_MOST_SHOWN_MB = 16


class LiveCall:
    """A tool may use it from any thread or loop."""

    def __init__(self, job: Job, chat: Chat, outbox: Outbox, files: Files, asides: Asides) -> None:
        self.chat_id, self.owner, self.step_id = job.chat_id, job.owner, job.step_id
        self.chat, self.reply_id = chat, job.reply_id
        self.settings: JsonObject = {}
        self.then_answer = False
        self.ended = Event()
        self._job, self._outbox, self._files, self._asides = job, outbox, files, asides
        self._loop = asyncio.get_running_loop()
        self._shown = 0

    def emit(self, event: ToolProgressed | PartShown | WidgetTextDelta) -> None:
        if self.ended.is_set():
            raise ToolError("The call has ended.")
        event = storable(event)
        self._shown += len(event.model_dump_json())
        if self._shown > _MOST_SHOWN_MB * 2**20:
            raise ToolError(f"The tool showed more than {_MOST_SHOWN_MB} MiB.")
        self._loop.call_soon_threadsafe(self._outbox.add, [event])

    async def store(self, media_type: str, data: bytes) -> str:
        return await self._at_home(self._files.put(f"chat.{self.chat_id}", StoredFile(media_type, data)))

    async def ask(self, question: str, model: str | None, options: Options, on_text: Listener) -> str:
        return await self._at_home(self._ask(question, model or self.chat.reply(self.reply_id).model, options, on_text))

    def end(self, closed: ToolClosed | None) -> None:
        """The close queues up behind whatever has been emitted."""
        self.ended.set()
        self._loop.call_soon(self._outbox.end, [closed] if closed else [])

    async def _at_home(self, work: Coroutine[Any, Any, str]) -> str:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def _ask(self, question: str, model: str, options: Options, on_text: Listener) -> str:
        pieces = []
        async with aclosing(self._asides.ask(self._job, model, question, options)) as answer:
            async for piece in answer:
                pieces.append(piece)
                if on_text:
                    on_text(piece)
        return "".join(pieces)


def storable(value: _V) -> _V:
    """A copy that its tool can no longer change, with whole characters and nothing but JSON in it."""
    return value.model_validate(parse_json(json.dumps(value.model_dump(), default=str)))
