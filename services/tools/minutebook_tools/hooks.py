"""Runs the hooks with which plug-ins rewrite parts.

A hook runs once, before its part is stored, and never on a read.
"""

import asyncio
import logging
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from minutebook_events.chat.state import Chat
from minutebook_events.parts import STORED, Citation, HiddenContext, Image, Mention, Part
from minutebook_events.progress import Progress
from minutebook_events.tool_progress import PartShown
from minutebook_log import Log
from minutebook_log.consumer.appender import ProgressAppender
from minutebook_log.rpc.hooks import HOOK_OF, HOOK_TIMEOUT, HookRequest, HookResponse, hook_subject
from minutebook_tools.decorators import Function
from minutebook_tools.outbox import Outbox
from minutebook_tools.plugin_protocol import CallScope, FunctionName
from minutebook_tools.plugins import Plugins, trace_of

logger = logging.getLogger(__name__)

_IMAGES = "choose_image_url"


class HookRunner:
    """Runs hooks. One that fails or times out leaves its part as it was. A citation is dropped: it may be private."""

    def __init__(self, log: Log, plugins: Plugins) -> None:
        self._log, self._plugins = log, plugins

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Answers gateways and workers, which never run a plug-in's code themselves."""
        async with AsyncExitStack() as stack:
            for name in HOOK_OF.values():
                if name in self._plugins.hooks:
                    serving = self._log.bus.serve(
                        hook_subject(name), self._on_question, queue="tools", concurrently=True
                    )
                    await stack.enter_async_context(serving)
            yield

    def outbox(self, appender: ProgressAppender, chat: Chat) -> Outbox:
        return Outbox(appender, partial(self._applied, chat))

    async def _applied(self, chat: Chat, event: Progress) -> Progress | None:
        """What a tool emitted, as it is to be stored. None if it is to be left out."""
        if not isinstance(event, PartShown):
            return event
        question = HookRequest(chat_id=chat.id, owner=chat.owner, person=chat.person, part=event.part)
        part = await self._answer(question, event.preview[0] if event.preview else None)
        return event.model_copy(update={"part": part}) if part else None

    async def _on_question(self, data: bytes) -> bytes:
        part = await self._answer(HookRequest.model_validate_json(data))
        return HookResponse(part=part).model_dump_json().encode()

    async def _answer(self, question: HookRequest, partial_index: int | None = None) -> Part | None:
        name = _IMAGES if isinstance(question.part, Image) else HOOK_OF.get(type(question.part), "")
        if name not in self._plugins.hooks:
            return question.part
        call_scope = CallScope(question.chat_id, question.owner, question.person)
        try:
            async with asyncio.timeout(HOOK_TIMEOUT) as limit:
                call = partial(self._plugins.run_guardrail_or_hook, FunctionName("hook", name), limit, call_scope)
                return await self._changed(question, call, partial_index)
        except Exception as error:
            logger.warning("The hook %s failed: %s", name, trace_of(error))
            return None if isinstance(question.part, Citation) else question.part

    async def _changed(self, question: HookRequest, call: Function, partial_index: int | None) -> Part | None:
        match part := question.part:
            case Mention():
                return part.model_copy(update={"resolved": await call(part)})
            case HiddenContext():
                return part.model_copy(update={"text": await call(part.content)})
            case Citation():
                return Citation(**fields) if (fields := await call(part)) else None
            case Image() if part.url.startswith(STORED):
                data = b64encode((await self._log.files.get(f"chat.{question.chat_id}", part.url)).data).decode()
                return part.model_copy(update={"shown_url": await call(part.id, data, partial_index)})
        return part
