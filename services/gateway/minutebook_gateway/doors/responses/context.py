"""Where a request's turn goes, and what comes before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from minutebook_events.agenda import OfferedTool
from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import CreateChat, MessageDraft, Parent, ParentPlace
from minutebook_events.chat.prompt import history
from minutebook_events.chat.state import Chat, Message
from minutebook_events.errors import Refusal, too_long
from minutebook_events.options import Options
from minutebook_events.parts import Summary, ToolCall, ToolResult
from minutebook_formats.upstream.responses.choice import takes_responses
from minutebook_gateway.core.client_sessions import with_session
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_gateway.doors.responses.approvals import approved_calls
from minutebook_gateway.doors.responses.chains import chain_to, previous_response
from minutebook_gateway.doors.responses.file_search import RESULTS, search_asked_in
from minutebook_gateway.doors.responses.history import drafts_for_copy, is_conversation
from minutebook_gateway.doors.responses.hosted_items import ToolList
from minutebook_gateway.doors.responses.hosted_tools import hosted_tools, run_by_minutebook
from minutebook_gateway.doors.responses.item_resolver import drafts_of
from minutebook_gateway.doors.responses.lookup import DOOR, ResponseLookup
from minutebook_gateway.doors.responses.relayed_options import relayed_options
from minutebook_gateway.doors.responses.request import CreateResponseRequest
from minutebook_gateway.doors.responses.response import outcomes_of
from minutebook_gateway.doors.responses.tools import echoed, hosted_kind, refuse_unsupported
from minutebook_settings import LocalModel

_COMPACT_AT = 0.8  # Of the context, when the request names no threshold.


@dataclass(frozen=True)
class RequestContext:
    lookup: ResponseLookup
    request: CreateResponseRequest
    drafts: list[MessageDraft]
    earlier: list[Message]
    chat: Chat | None = None
    parent: Parent = ParentPlace.HEAD
    hosted: Sequence[OfferedTool] = ()
    approved: dict[str, ToolCall] = field(default_factory=dict)
    relayed: Sequence[JsonObject] | None = None
    """The tools that go to the model as they are. None unless its server speaks this API."""

    @classmethod
    async def of(
        cls, lookup: ResponseLookup, request: CreateResponseRequest, *, remembered: str | None = None
    ) -> "RequestContext":
        """`remembered` is a response that may be a parent although it was not stored."""
        gateway, tools = lookup.gateway, request.tools + request.more_tools
        await gateway.turns.assistants.catch_up_with(request.model)
        model = gateway.models.chosen(lookup.actor, request.model, person=request.person)
        is_relayed = takes_responses(model, gateway.settings.models[model], request.options)
        ours = await run_by_minutebook(gateway, lookup.actor, tools) if is_relayed else tools
        refuse_unsupported(ours)
        for name in () if is_relayed else request.for_the_vendor_alone:
            raise Refusal("invalid_request", f"`{name}` is not supported for this model.", param=name)
        as_sent = request.input_as_sent if is_relayed else ()
        context = cls(lookup, request, await drafts_of(lookup, request.input, request.tool_mapping, as_sent), [])
        if is_relayed:
            context = replace(
                context, relayed=[tool for tool in request.tools if not (hosted_kind(tool) and tool in ours)]
            )
        if request.conversation is not None:
            chat = await lookup.conversation(request.conversation)
            context = replace(context, chat=chat, earlier=history(chat, chat.head, chat.revision))
        elif (parent_id := request.previous_response_id) is not None:
            chat, parent = await previous_response(lookup, parent_id, even_unstored=parent_id == remembered)
            context = replace(context, chat=chat, earlier=chain_to(chat, parent), parent=parent.id)
        if not (context.drafts or context.earlier):
            raise Refusal("invalid_request", "input: there is nothing to respond to.", param="input")
        check_results(context.earlier, context.drafts)
        own_names = {function["name"] for function in request.tool_mapping.functions}
        hosted = await hosted_tools(gateway, lookup.actor, ours, own_names)
        approved = await approved_calls(lookup, request.input, context._noted("approved"), hosted, relayed=is_relayed)
        if approved and request.tool_choice == "none":
            raise Refusal("invalid_request", "A call is approved, but tool_choice allows none.", param="tool_choice")
        return replace(context, hosted=hosted, approved=approved)

    @property
    def options(self) -> Options:
        if self.relayed is not None:
            return relayed_options(self.request, self.relayed, self.hosted)
        return self.request.options(**self.request.tool_mapping.options(self.request.tool_choice, self.hosted))

    async def turn_request(self, ids: RequestIds, headers: Mapping[str, str]) -> TurnRequest:
        turn_request = replace(
            self._base_turn_request(ids, self.options),
            purpose="summary_then_answer" if await self._needs_compacting() else "answer",
            extras=self._extras(),
            tools=self.hosted,
            search=search_asked_in(self.request.tools + self.request.more_tools),
            approved_calls=list(self.approved.values()),
        )
        return await self._placed(
            self._in_session(turn_request, headers), ids, is_a_branch=self.request.conversation is None
        )

    async def summary_turn_request(self, ids: RequestIds, headers: Mapping[str, str]) -> TurnRequest:
        turn_request = replace(
            self._base_turn_request(ids, self.request.options()), purpose="summary", extras=self.request.naming
        )
        return await self._placed(self._in_session(turn_request, headers), ids, is_a_branch=True)

    async def count_tokens(self) -> int:
        request, drafts = self.request, [*drafts_for_copy(self.earlier), *self.drafts]
        asked = TurnRequest("", drafts, request.model, self.options, tools=self.hosted, person=request.person)
        return await self.lookup.gateway.turns.count_tokens(self.lookup.actor, asked)

    async def check_fits(self) -> None:
        """Checks that the prompt fits, for a caller that will not wait for the model to accept it.

        Only a local model's count is exact.
        """
        gateway, request = self.lookup.gateway, self.request
        if len(gateway.models.with_fallbacks(self.lookup.actor, request.model, request.person)) > 1:
            return  # A fallback may have room.
        model = await gateway.models.first_served(self.lookup.actor, request.model, request.person)
        may_shrink = request.truncation == "auto" or request.context_management
        if isinstance(gateway.settings.models[model], LocalModel) and (length := gateway.models.context_length(model)):
            tokens = await self.count_tokens()
            if tokens >= length and not may_shrink:
                raise too_long(str(tokens), length)

    def _base_turn_request(self, ids: RequestIds, options: Options) -> TurnRequest:
        return TurnRequest(
            self.chat.id if self.chat else CreateChat(ids.make("chat"), DOOR),
            self.drafts,
            self.request.model,
            options,
            parent=self.parent,
            max_calls=self.request.max_tool_calls,
            defers_approvals=True,
            provisional_count=len(self.drafts),
            person=self.request.person,
        )

    def _in_session(self, turn_request: TurnRequest, headers: Mapping[str, str]) -> TurnRequest:
        fields = {"metadata": self.request.metadata, "prompt_cache_key": self.request.prompt_cache_key}
        return with_session(turn_request, headers, fields | self.request.extras("client_metadata"))

    async def _placed(self, turn_request: TurnRequest, ids: RequestIds, *, is_a_branch: bool) -> TurnRequest:
        """Chooses the turn's chat. A conversation cannot branch, so a branch from one starts a new chat."""
        if is_a_branch and self.chat and is_conversation(self.chat):
            drafts = [*drafts_for_copy(self.earlier), *self.drafts]
            return replace(
                turn_request, chat=CreateChat(ids.make("chat"), DOOR), drafts=drafts, parent=ParentPlace.HEAD
            )
        return await self.lookup.gateway.threads.attach_to_thread(self.lookup.actor, turn_request, ids)

    def _extras(self) -> JsonObject:
        request = self.request
        more_tools = [echoed(tool) if hosted_kind(tool) else tool for tool in request.more_tools]
        hosting = {"listed": self._unlisted_servers(), "approved": list(self.approved)}
        hosting["include"] = [RESULTS] if RESULTS in request.include else []
        return {"request": request.echo(), "more_tools": more_tools} | {k: v for k, v in hosting.items() if v}

    def _noted(self, name: str) -> set[str]:
        """Returns the values that the earlier replies hold under this name in their extras."""
        path = (
            self.chat.path(self.chat.head if self.parent is ParentPlace.HEAD else str(self.parent)) if self.chat else []
        )
        return {each for message in path if message.reply for each in message.extras.get(name, ())}

    def _unlisted_servers(self) -> list[str]:
        """Returns the MCP servers whose tools are not yet listed. They are listed once in a chain."""
        listed = self._noted("listed")
        listed |= {item.server_label for item in self.request.input if isinstance(item, ToolList)}
        ours = (tool for tool in self.request.tools if hosted_kind(tool) == "mcp")
        labels = (tool["server_label"] for tool in ours if tool not in (self.relayed or ()))
        return [label for label in labels if label not in listed]

    async def _needs_compacting(self) -> bool:
        if not self.request.context_management or self.approved or self.relayed is not None:
            return False
        gateway = self.lookup.gateway
        length = gateway.models.context_length(
            gateway.models.chosen(self.lookup.actor, self.request.model, person=self.request.person)
        )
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


def check_results(earlier: list[Message], drafts: list[MessageDraft]) -> None:
    calls = {part.id for message in earlier for part in message.parts if isinstance(part, ToolCall)}
    for part in (part for draft in drafts for part in draft.parts):
        if isinstance(part, ToolCall):
            calls.add(part.id)
        elif isinstance(part, ToolResult) and part.call_id not in calls:
            message = f"No tool call found for the output with call_id {part.call_id[:100]!r}."
            raise Refusal("invalid_request", message, param="input")
