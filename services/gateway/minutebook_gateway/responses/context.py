"""Where a request's turn goes, and what comes before it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from minutebook_events.agenda import OfferedTool
from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import CreateChat, Draft, Parent, Place
from minutebook_events.chat.events import Purpose
from minutebook_events.chat.prompt import history
from minutebook_events.chat.state import Chat, Message
from minutebook_events.errors import Refusal, too_long
from minutebook_events.options import Options
from minutebook_events.parts import Summary, ToolCall, ToolResult
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.responses.approvals import approved_calls
from minutebook_gateway.responses.hosted import hosted_tools
from minutebook_gateway.responses.hosted_items import ToolList
from minutebook_gateway.responses.request import Request
from minutebook_gateway.responses.response import outcomes_of
from minutebook_gateway.responses.shelf import DOOR, Shelf, copied, is_conversation
from minutebook_gateway.responses.tools import echoed, hosted_kind
from minutebook_log import counting
from minutebook_settings import LocalModel

_COMPACT_AT = 0.8  # Of the context, when the request names no threshold.


@dataclass(frozen=True)
class Context:
    shelf: Shelf
    request: Request
    drafts: list[Draft]
    earlier: list[Message]
    chat: Chat | None = None
    parent: Parent = Place.HEAD
    hosted: Sequence[OfferedTool] = ()
    approved: dict[str, ToolCall] = field(default_factory=dict)

    @classmethod
    async def of(cls, shelf: Shelf, request: Request, *, remembered: str | None = None) -> "Context":
        """`remembered` is a response that may be a parent although it was not stored."""
        shelf.gateway.turns.model(request.model)
        context = cls(shelf, request, await shelf.drafts(request.input, request.toolbox), [])
        if request.conversation is not None:
            chat = await shelf.conversation(request.conversation)
            context = replace(context, chat=chat, earlier=history(chat, chat.head, chat.revision))
        elif (parent_id := request.previous_response_id) is not None:
            chat, parent = await _parent(shelf, parent_id, even_unstored=parent_id == remembered)
            context = replace(context, chat=chat, earlier=_chain(chat, parent), parent=parent.id)
        if not (context.drafts or context.earlier):
            raise Refusal("invalid_request", "input: there is nothing to respond to.", param="input")
        check_results(context.earlier, context.drafts)
        own_names = {function["name"] for function in request.toolbox.functions}
        hosted = await hosted_tools(shelf.gateway, request.tools + request.more_tools, own_names)
        approved = await approved_calls(shelf, request.input, context._noted("approved"), hosted)
        if approved and request.tool_choice == "none":
            raise Refusal("invalid_request", "A call is approved, but tool_choice allows none.", param="tool_choice")
        return replace(context, hosted=hosted, approved=approved)

    @property
    def options(self) -> Options:
        return self.request.options(**self.request.toolbox.options(self.request.tool_choice, self.hosted))

    async def ask(self, ids: Ids, purpose: Purpose | None = None) -> Ask:
        request = self.request
        ask = Ask(
            self.chat.id if self.chat else CreateChat(ids.make("chat"), DOOR),
            self.drafts,
            request.model,
            self.options if purpose is None else request.options(),
            parent=self.parent,
            purpose=purpose or ("summary_then_answer" if await self._needs_compacting() else "answer"),
            extras=self._extras() if purpose is None else {},
            tools=self.hosted if purpose is None else (),
            max_calls=request.max_tool_calls,
            defers_approvals=True,
            approved_calls=list(self.approved.values()) if purpose is None else (),
            pending=len(self.drafts),
            person=request.person,
        )
        if self.chat and is_conversation(self.chat) and (request.conversation is None or purpose):
            # A conversation is one line of items, so a branch from it starts a chat of its own.
            drafts = [*copied(self.earlier), *self.drafts]
            return replace(ask, chat=CreateChat(ids.make("chat"), DOOR), drafts=drafts, parent=Place.HEAD)
        return await self.shelf.gateway.threads.placed(self.shelf.actor, ask, ids)

    async def count_tokens(self) -> int:
        gateway, drafts = self.shelf.gateway, [*copied(self.earlier), *self.drafts]
        model = await gateway.turns.served_model(self.request.model)
        options = self.options
        offered = options.tools + tuple(tool.function for tool in self.hosted)
        return await counting.count_tokens(
            gateway.log.bus, model, drafts, options.model_copy(update={"tools": offered})
        )

    async def check_fits(self) -> None:
        """For a caller that will not wait for the model's verdict. Only a local model's count is exact."""
        gateway, request = self.shelf.gateway, self.request
        model = await gateway.turns.served_model(request.model)
        may_shrink = request.truncation == "auto" or request.context_management
        if isinstance(gateway.settings.models[model], LocalModel) and (length := gateway.context_length(model)):
            tokens = await self.count_tokens()
            if tokens >= length and not may_shrink:
                raise too_long(str(tokens), length)

    def _extras(self) -> JsonObject:
        request = self.request
        more_tools = [echoed(tool) if hosted_kind(tool) else tool for tool in request.more_tools]
        hosting = {"listed": self._unlisted_servers(), "approved": list(self.approved)}
        return {"request": request.echo(), "more_tools": more_tools} | {k: v for k, v in hosting.items() if v}

    def _noted(self, name: str) -> set[str]:
        """What the replies before this one have in one of their extras."""
        path = self.chat.path(self.chat.head if self.parent is Place.HEAD else str(self.parent)) if self.chat else []
        return {each for message in path if message.reply for each in message.extras.get(name, ())}

    def _unlisted_servers(self) -> list[str]:
        """A server's tools are listed once in a chain."""
        listed = self._noted("listed")
        listed |= {item.server_label for item in self.request.input if isinstance(item, ToolList)}
        labels = (tool["server_label"] for tool in self.request.tools if hosted_kind(tool) == "mcp")
        return [label for label in labels if label not in listed]

    async def _needs_compacting(self) -> bool:
        if not self.request.context_management or self.approved:
            return False
        gateway = self.shelf.gateway
        length = gateway.context_length(gateway.turns.model(self.request.model))
        threshold = self.request.context_management[0].compact_threshold or (length and length * _COMPACT_AT)
        try:
            return bool(threshold and (self._last_reported_size() > threshold or await self.count_tokens() > threshold))
        except Refusal as refusal:
            if refusal.problem.code != "request_too_large":
                raise
            return True

    def _last_reported_size(self) -> int:
        """An upstream's own count of the chain so far is better than our estimate."""
        outcomes = outcomes_of(self.earlier[-1]) if self.earlier else []
        if not outcomes or any(isinstance(part, Summary) for draft in self.drafts for part in draft.parts):
            return 0
        return outcomes[-1].usage.input_tokens + outcomes[-1].usage.output_tokens


def check_results(earlier: list[Message], drafts: list[Draft]) -> None:
    calls = {part.id for message in earlier for part in message.parts if isinstance(part, ToolCall)}
    for part in (part for draft in drafts for part in draft.parts):
        if isinstance(part, ToolCall):
            calls.add(part.id)
        elif isinstance(part, ToolResult) and part.call_id not in calls:
            message = f"No tool call found for the output with call_id {part.call_id[:100]!r}."
            raise Refusal("invalid_request", message, param="input")


def _chain(chat: Chat, parent: Message) -> list[Message]:
    messages = history(chat, parent.id, chat.revision)
    if not is_conversation(chat):
        return messages
    # There, another turn may have been running beside the parent, which never saw it.
    seen = history(chat, parent.id, chat.reply(parent.id).completions[0].revision, turn=parent.id)
    seen_ids = {message.id for message in seen}
    return [message for message in messages if message.id in seen_ids]


async def _parent(shelf: Shelf, id: str, *, even_unstored: bool) -> tuple[Chat, Message]:
    def refused(why: str) -> Refusal:
        return Refusal(
            "previous_response_not_found", f"Previous response {id[:100]!r} {why}.", param="previous_response_id"
        )

    try:
        chat, parent = await shelf.response(id, even_unstored=even_unstored)
    except Refusal as refusal:
        raise refused("not found") if refusal.problem.code == "not_found" else refusal from None
    if chat.hidden or _rests_on_a_deleted_response(chat, parent):
        raise refused("cannot be continued: an earlier part of it was deleted")
    if (status := chat.reply(parent.id).status) in ("active", "failed"):
        state = "is still in progress" if status == "active" else "failed"
        raise Refusal("invalid_request", f"Previous response {id!r} {state}.", param="previous_response_id")
    return chat, parent


def _rests_on_a_deleted_response(chat: Chat, parent: Message) -> bool:
    for reply in (message.reply for message in reversed(chat.path(parent.id)) if message.reply):
        if reply.hidden or reply.thread:  # A threaded request brought its own history.
            return reply.hidden
    return False
