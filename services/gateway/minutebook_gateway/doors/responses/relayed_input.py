"""Items for a model whose own server speaks this API. Whatever a part does not model goes with it as opaque data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import MessageDraft
from minutebook_events.parts import (
    Carrier,
    Content,
    OpaqueBlock,
    Part,
    Reasoning,
    Role,
    Text,
    ToolResult,
    without_opaque,
)
from minutebook_formats.upstream.responses import items as wire
from minutebook_gateway.doors.responses.hosted_items import ApprovalResponse, Hosted
from minutebook_gateway.doors.responses.ids import place_of
from minutebook_gateway.doors.responses.input_items import (
    CallItem,
    Compaction,
    Item,
    ItemReference,
    MessageItem,
    ModelItem,
    OutputItem,
    ReasoningItem,
    ShellOutputItem,
    UnknownPart,
)
from minutebook_gateway.doors.responses.lookup import ResponseLookup
from minutebook_gateway.doors.responses.tools import ToolMapping

_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "custom_tool_call": "ctc"}
_MODELLED_IN_A_PIECE = {"type", "text", "refusal", "image_url", "file_data", "file_url", "file_id", "filename"}
_MODELLED_IN_AN_ITEM = {"type", "id", "status", "role", "content"}
_FROM_THE_CLIENT = ("_output", "_response", "additional_tools", "_trigger")


class RelayedInput:
    """An item that the vendor wrote is taken from the record, which knows its real id and whose it is."""

    def __init__(self, lookup: ResponseLookup) -> None:
        self._lookup = lookup
        self._recorded: dict[str, Part] = {}
        self._vendors_calls: set[Any] = set()
        self._our_calls: set[Any] = set()
        self._has_history = False

    async def recall(self, sent: Sequence[JsonObject]) -> None:
        self._recorded = await self._lookup.parts_by_vendors([str(item.get("id")) for item in sent])

    async def draft(self, item: Item, sent: JsonObject, tool_mapping: ToolMapping) -> MessageDraft | None:
        """None for an item that is minutebook's own to resolve."""
        recorded = self._recorded.get(str(sent.get("id")))
        follows_history = self._has_history
        self._has_history |= sent.get("role") not in ("system", "developer")
        if isinstance(item, ItemReference):
            return _block(recorded, "assistant") if isinstance(recorded, OpaqueBlock) else None
        if not isinstance(recorded, OpaqueBlock) and await self._is_ours(item, sent):
            self._our_calls.add(sent.get("call_id"))
            return None
        if isinstance(item, ModelItem) and not self._is_run_by_the_vendor(sent):
            plain = item.draft(tool_mapping)
            known: tuple[Part | None, MessageDraft] | None = plain.worked_out.get("relayed")
            if known is None or known[0] is not recorded:
                known = plain.worked_out["relayed"] = recorded, _relayed(item, plain, sent, recorded)
            return known[1]
        is_the_clients = item.type.endswith(_FROM_THE_CLIENT) and not self._is_run_by_the_vendor(sent)
        if isinstance(item, Compaction) and not (recorded and follows_history):
            is_the_clients = True  # It is all that is left of the history, so no model may go without it.
        elif isinstance(recorded, OpaqueBlock):
            return _block(recorded, "assistant")
        return _block(OpaqueBlock(opaque=wire.opaque_of({"item": sent})), "user" if is_the_clients else "assistant")

    async def _is_ours(self, item: Item, sent: JsonObject) -> bool:
        if isinstance(item, Compaction):
            return place_of(item.encrypted_content) is not None
        if isinstance(item, ShellOutputItem):
            return item.call_id in self._our_calls
        if isinstance(item, Hosted) or (item.type == "shell_call" and wire.runs_at_the_vendor(sent)):
            id = item.approval_request_id if isinstance(item, ApprovalResponse) else str(sent.get("id"))
            return await self._lookup.has_chat_of(id)
        return False

    def _is_run_by_the_vendor(self, sent: JsonObject) -> bool:
        call_id = str(sent.get("call_id"))
        if sent.get("type") == "program" or (sent.get("type") == "shell_call" and wire.runs_at_the_vendor(sent)):
            self._vendors_calls.add(call_id)
        return call_id in self._vendors_calls or sent.get("execution") == "server"


def _relayed(item: ModelItem, plain: MessageDraft, sent: JsonObject, recorded: Part | None) -> MessageDraft:
    parts = _parts(item, plain.parts, _with_usable_id(item.type, sent))
    is_unchanged = recorded and list(map(without_opaque, parts)) == [without_opaque(recorded)]
    if recorded and (is_unchanged or (isinstance(item, ReasoningItem) and isinstance(recorded, Reasoning))):
        parts = (recorded,)
    return replace(plain, parts=parts)


def _block(part: Part, role: Role) -> MessageDraft:
    return MessageDraft(role, (part,))


def _with_usable_id(kind: str, sent: JsonObject) -> JsonObject:
    """The vendor would refuse one of our ids, or one that the client made up."""
    id = str(sent.get("id"))
    is_usable = id.startswith(_ID_PREFIXES.get(kind, "")) and not place_of(id)
    return {name: value for name, value in sent.items() if value is not None and (name != "id" or is_usable)}


def _parts(item: ModelItem, plain: tuple[Part, ...], sent: JsonObject) -> tuple[Part, ...]:
    match item:
        case ReasoningItem():
            text, fields = wire.split_text(sent)
            return (Reasoning(text=text, opaque=wire.opaque_of(fields)),)
        case MessageItem(role="assistant") if _is_output(sent["content"]):
            text, fields = wire.split_text(sent | {"type": "message"})
            return (Text(text=text, opaque=wire.opaque_of(fields)),)
        case MessageItem():
            return _pieces(item, sent["content"], _rest(sent, _MODELLED_IN_AN_ITEM))
        case CallItem():
            return (_carrying(plain[0], item=wire.without_arguments(sent)),)
    (result,) = plain
    assert isinstance(result, ToolResult)
    if isinstance(item, OutputItem):
        result = result.model_copy(update={"content": _pieces(item, sent["output"], {})})
    rest = _rest(sent, {"type", "id", "call_id", "output"})
    return (_carrying(result, item=rest and rest | {"type": item.type}),)


def _is_output(content: Any) -> bool:
    return isinstance(content, list) and all(piece.get("type") in ("output_text", "refusal") for piece in content)


def _pieces(item: MessageItem | OutputItem, sent: Any, of_the_item: JsonObject) -> tuple[Content, ...]:
    pieces = item.content if isinstance(item, MessageItem) else item.output
    parts: list[Any] = []
    as_sent: list[JsonObject] = [{}] if isinstance(sent, str) else sent
    for piece, given in zip(pieces, as_sent, strict=True):
        modelled = _MODELLED_IN_A_PIECE | ({"detail"} if piece.type == "input_image" else set())
        rest = {} if isinstance(piece, UnknownPart) or not piece.type.startswith("input") else _rest(given, modelled)
        parts.append(_carrying(piece.part(), piece=rest, item={} if parts else of_the_item))
    return tuple(parts)


def _rest(sent: JsonObject, modelled: set[str]) -> JsonObject:
    return {name: value for name, value in sent.items() if name not in modelled and value is not None}


def _carrying(part: Part, **fields: JsonObject) -> Part:
    assert isinstance(part, Carrier)
    opaque = wire.opaque_of({name: value for name, value in fields.items() if value})
    return part.model_copy(update={"opaque": part.opaque + opaque}) if opaque else part
