"""The items that clients send, each as one message. What only this door knows of an item is kept in its extras."""

import json
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import AliasChoices, BeforeValidator, Discriminator, Field, GetPydanticSchema, Tag, model_validator

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import MessageDraft
from minutebook_events.parts import File, Image, OpaqueBlock, Reasoning, Text, ToolCall, ToolResult
from minutebook_formats.upstream.responses.items import CALL_KINDS, arguments_of, opaque_of
from minutebook_gateway.doors.responses.hosted_items import Hosted
from minutebook_gateway.doors.responses.tools import TOOL_SEARCH, ClientTool, ToolMapping
from minutebook_gateway.protocols.openai.messages import FileContent
from minutebook_gateway.web.fields import LenientModel, text_as_list


class TextPart(LenientModel):
    type: Literal["input_text", "output_text", "text", "refusal", "reasoning_text", "summary_text"]
    text: str = Field(validation_alias=AliasChoices("text", "refusal"))

    def part(self) -> Text:
        return Text(text=self.text)


class ImagePart(FileContent):
    type: Literal["input_image"]
    url: str = Field("", validation_alias="image_url")
    detail: str | None = None

    def part(self) -> Image:
        return Image(url=self.url, detail=self.detail, copy_of=self.named)


class FilePart(FileContent):
    type: Literal["input_file"]
    url: str = Field("", validation_alias=AliasChoices("file_data", "file_url"))
    filename: str | None = None

    def part(self) -> File:
        return File(url=self.url, name=self.filename, copy_of=self.named)


class UnknownPart(LenientModel):
    """Only an upstream that speaks this API can take it."""

    type: str

    def part(self) -> OpaqueBlock:
        return OpaqueBlock(opaque=opaque_of({"piece": self.model_dump()}))


def _known_or(unknown: Any, known: Any) -> GetPydanticSchema:
    """The union of the `known` models by their types, and of `unknown` for any other type."""
    types = {name for model in get_args(known) for name in get_args(model.model_fields["type"].annotation)}

    def tag(given: Any) -> str:
        kind = given.get("type") if isinstance(given, dict) else getattr(given, "type", None)
        return "[unknown]" if isinstance(kind, str) and kind not in types else "[known]"

    by_type = Annotated[known, Field(discriminator="type"), Tag("[known]")]
    either = Annotated[by_type | Annotated[unknown, Tag("[unknown]")], Discriminator(tag)]
    return GetPydanticSchema(lambda _, schemas: schemas.generate_schema(either))


Piece: TypeAlias = TextPart | ImagePart | FilePart | UnknownPart
_Piece: TypeAlias = Annotated[Piece, _known_or(UnknownPart, TextPart | ImagePart | FilePart)]
Content: TypeAlias = Annotated[list[_Piece], BeforeValidator(text_as_list)]


class _ConvertedOnce(LenientModel):
    """An item that keeps its message, for the next request that resends it."""

    def draft(self, _: ToolMapping) -> MessageDraft:
        return self._draft

    @cached_property
    def _draft(self) -> MessageDraft:
        return self._converted()

    @abstractmethod
    def _converted(self) -> MessageDraft: ...


class MessageItem(_ConvertedOnce):
    type: Literal["message"]
    role: Literal["user", "assistant", "system", "developer"]
    content: Content
    phase: Literal["commentary", "final_answer"] | None = None

    def _converted(self) -> MessageDraft:
        parts = tuple(piece.part() for piece in self.content)
        return MessageDraft(self.role, parts, extras={"phase": self.phase} if self.phase else {})


class ReasoningItem(_ConvertedOnce):
    type: Literal["reasoning"]
    content: list[TextPart] = Field(default_factory=list)
    summary: list[TextPart] = Field(default_factory=list)

    def _converted(self) -> MessageDraft:
        reasoning = Reasoning(text="\n\n".join(part.text for part in self.content or self.summary))
        summary = [part.text for part in self.summary]
        return MessageDraft("assistant", (reasoning,), extras={"summary": summary} if summary else {})


class CallItem(LenientModel):
    type: Literal["function_call", "custom_tool_call", "shell_call", "local_shell_call"]
    call_id: str
    name: str = ""
    namespace: str | None = None
    arguments: str = "{}"
    input: str = ""
    action: JsonObject = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_named(self) -> "CallItem":
        if not self.name and "shell" not in self.type:
            raise ValueError("a call needs a `name`")
        return self

    def draft(self, tool_mapping: ToolMapping) -> MessageDraft:
        callee, usual = self._callee_and_draft
        if (name := tool_mapping.name_of(callee)) == callee.name:
            return usual
        return replace(usual, parts=(usual.parts[0].model_copy(update={"name": name}),))

    @cached_property
    def _callee_and_draft(self) -> tuple[ClientTool, MessageDraft]:
        callee = ClientTool(kind := CALL_KINDS[self.type], kind if "shell" in kind else self.name, self.namespace)
        call = ToolCall(id=self.call_id, name=callee.name, arguments=arguments_of(vars(self)))
        extras = {"callee": callee._asdict(), "as_sent": {"action": self.action} if self.action else {}}
        return callee, MessageDraft("assistant", (call,), extras=extras)


class OutputItem(_ConvertedOnce):
    type: Literal["function_call_output", "custom_tool_call_output", "local_shell_call_output"]
    call_id: str = Field(validation_alias=AliasChoices("call_id", "id"))
    output: Content
    status: str = "completed"

    def _converted(self) -> MessageDraft:
        content = tuple(piece.part() for piece in self.output)
        result = ToolResult(call_id=self.call_id, content=content, is_error=self.status in ("failed", "incomplete"))
        return MessageDraft("tool", (result,), extras={"type": self.type})


class ShellOutputItem(_ConvertedOnce):
    type: Literal["shell_call_output"]
    call_id: str
    output: list[JsonObject]

    def _converted(self) -> MessageDraft:
        content = (Text(text=json.dumps(self.output, ensure_ascii=False)),)
        outcomes = (outcome for each in self.output if isinstance(outcome := each.get("outcome"), dict))
        has_failed = any(outcome.get("type") == "timeout" or outcome.get("exit_code") for outcome in outcomes)
        result = ToolResult(call_id=self.call_id, content=content, is_error=has_failed)
        return MessageDraft("tool", (result,), extras={"type": self.type})


class ItemReference(LenientModel):
    type: Literal["item_reference"]
    id: str


class Compaction(LenientModel):
    type: Literal["compaction"]
    encrypted_content: str


class _OfAToolSearch(LenientModel):
    call_id: str = ""
    execution: str = "server"

    @property
    def was_run_by_the_client(self) -> bool:
        """If not, it is a trace of what another server did, and no model needs to read it."""
        return self.execution == "client" and bool(self.call_id)


class AdditionalTools(_OfAToolSearch):
    type: Literal["additional_tools", "tool_search_output"]
    tools: list[JsonObject]

    def draft(self, tool_mapping: ToolMapping) -> MessageDraft:
        names = ", ".join(tool_mapping.names_in(self.tools))
        found = Text(text=f"These tools can now be called: {names}." if names else "No tool was found.")
        result = ToolResult(call_id=self.call_id, content=(found,))
        return MessageDraft("tool", (result,), extras={"item": self.model_dump() | {"status": "completed"}})


class ToolSearchCall(_OfAToolSearch):
    type: Literal["tool_search_call"]
    arguments: Any = Field(default_factory=dict)

    def draft(self, tool_mapping: ToolMapping) -> MessageDraft:
        arguments = json.dumps(self.arguments, ensure_ascii=False)
        call = ToolCall(id=self.call_id, name=tool_mapping.name_of(TOOL_SEARCH), arguments=arguments)
        return MessageDraft("assistant", (call,), extras={"callee": TOOL_SEARCH._asdict()})


class UnknownItem(LenientModel):
    """Only an upstream that speaks this API can take it."""

    type: str


def as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _typed(item: Any) -> Any:
    if not isinstance(item, dict) or item.get("type"):
        return item
    return item | {"type": "item_reference" if "id" in item and "role" not in item else "message"}


ModelItem: TypeAlias = MessageItem | ReasoningItem | CallItem | OutputItem | ShellOutputItem
_KnownItem: TypeAlias = ModelItem | Hosted | ItemReference | Compaction | AdditionalTools | ToolSearchCall
Item: TypeAlias = Annotated[_KnownItem | UnknownItem, _known_or(UnknownItem, _KnownItem), BeforeValidator(_typed)]
Items: TypeAlias = Annotated[list[Item], Field(max_length=20_000), BeforeValidator(as_items)]
