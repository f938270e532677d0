"""Finds what a call or an action is to run, and runs it within the limits. Any failure becomes a result."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from minutebook_events.agenda import Action, OfferedTool
from minutebook_events.base import JsonObject
from minutebook_events.chat.reply import ToolStep
from minutebook_events.chat.state import Chat, Message
from minutebook_events.json_text import json_object_in
from minutebook_events.parts import Text, Widget
from minutebook_events.tool_progress import ToolClosed, ToolEnding
from minutebook_events.tool_run import truncate_content
from minutebook_settings.tools import ToolLimits
from minutebook_tools.arguments import validation_error_in
from minutebook_tools.base import ServerTool, ToolError, ToolOutput
from minutebook_tools.live_call import LiveCall
from minutebook_tools.output_limits import storable
from minutebook_tools.plugin_process import ProcessLost
from minutebook_tools.plugin_protocol import FunctionName
from minutebook_tools.plugins import Plugins, trace_of, type_of
from minutebook_tools.registry import ToolRegistry

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runnable:
    run: Callable[[LiveCall], Awaitable[ToolOutput]]
    repeatable: bool = False
    timeout: float | None = None
    name: str = "(unavailable)"


class CallExecutor:
    def __init__(self, registry: ToolRegistry, plugins: Plugins, limits: ToolLimits) -> None:
        self._registry, self._plugins, self._limits = registry, plugins, limits

    async def runnable(self, message: Message, call: ToolStep) -> Runnable:
        if call.action:
            return self._handler(call.action)
        assert message.reply is not None
        asked = message.tool_call_of(call)
        offered = message.reply.agenda.tool(asked.name)
        if offered is None or (tool := await self._registry.find(offered)) is None:
            return Runnable(partial(_refuse, f"The tool {asked.name!r} is not available now."))
        run = partial(_call, tool, offered, json_object_in(asked.arguments) or {})
        return Runnable(run, tool.repeatable, tool.timeout, tool.name)

    async def execute(self, runnable: Runnable, call: LiveCall) -> ToolClosed | None:
        """Runs the call. Returns None if its process was lost: the job is then redelivered, as after a crash."""
        seconds = runnable.timeout or self._limits.timeout
        try:
            async with asyncio.timeout(seconds) as limit:
                call.limit = limit
                return self._closed(await runnable.run(call), call)
        except ProcessLost:
            return None
        except ToolError as error:
            return closing_event("failed", str(error)[: self._limits.result_characters])
        except Exception as error:
            if limit.expired():
                return closing_event(
                    "timed_out", f"The call was stopped after {seconds:g} seconds. It may have had effects."
                )
            logger.warning("The tool of %s failed with %s", call.step_id, trace_of(error))
            return closing_event("failed", f"The tool failed with {type_of(error)}.")

    def _closed(self, result: ToolOutput, call: LiveCall) -> ToolClosed:
        content = tuple(truncate_content(result.content, self._limits.result_characters))
        outcome = {"content": content, "details": result.details, "then_answer": call.then_answer}
        return storable(closing_event("failed" if result.is_error else "done", "").model_copy(update=outcome))

    def _handler(self, action: Action) -> Runnable:
        handled = action.type if action.type in self._plugins.actions else "*"
        if (mark := self._plugins.actions.get(handled)) is None:
            return Runnable(partial(_refuse, "No plug-in handles this action."))
        return Runnable(partial(self._handle, handled, action), mark.repeatable, mark.timeout, "(action)")

    async def _handle(self, handled: str, action: Action, call: LiveCall) -> ToolOutput:
        await self._plugins.run(
            FunctionName("action", handled), action, call, _sender(call.chat, call.reply_id, action)
        )
        return ToolOutput(())


def closing_event(ending: ToolEnding, result_text: str) -> ToolClosed:
    return storable(ToolClosed(at=datetime.now(UTC), ending=ending, content=(Text(text=result_text),)))


async def _call(tool: ServerTool, offered: OfferedTool, arguments: JsonObject, call: LiveCall) -> ToolOutput:
    if fault := await asyncio.to_thread(validation_error_in, arguments, tool.parameters):
        raise ToolError(fault)
    call.settings = offered.settings
    return await tool.run(arguments, call)


async def _refuse(message: str, _: LiveCall) -> ToolOutput:
    raise ToolError(message)


def _sender(chat: Chat, reply_id: str, action: Action) -> Widget | None:
    parts = (part for message in reversed(chat.path(reply_id)) for part in reversed(message.parts))
    return next((part for part in parts if isinstance(part, Widget) and part.id == action.widget_id), None)
