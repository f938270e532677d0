"""The parameters of each type of request."""

from typing import Annotated, Any, Literal

from pydantic import Field

from minutebook_events.base import JsonObject
from minutebook_gateway.web.fields import LenientModel

PAGE, LARGEST_PAGE = 20, 200
_MOST_PARTS, _MOST_ATTACHMENTS = 500, 50


class InputText(LenientModel):
    type: Literal["input_text"]
    text: str


class InputTag(LenientModel):
    type: Literal["input_tag"]
    id: str
    text: str
    data: JsonObject = Field(default_factory=dict)
    group: str | None = None
    interactive: bool = False


class ToolChoice(LenientModel):
    id: str


class InferenceOptions(LenientModel):
    model: str | None = None
    tool_choice: ToolChoice | None = None


class UserInput(LenientModel):
    content: list[Annotated[InputText | InputTag, Field(discriminator="type")]] = Field(max_length=_MOST_PARTS)
    attachments: list[str] = Field(max_length=_MOST_ATTACHMENTS)
    quoted_text: str | None = None
    inference_options: InferenceOptions


class ThreadParams(LenientModel):
    thread_id: str


class Paging(LenientModel):
    limit: int = Field(PAGE, ge=0)
    order: Literal["asc", "desc"] = "desc"
    after: str | None = None

    @property
    def size(self) -> int:
        return min(self.limit or PAGE, LARGEST_PAGE)


class CreateThread(LenientModel):
    input: UserInput


class AddUserMessage(ThreadParams):
    input: UserInput


class AddToolOutput(ThreadParams):
    result: Any = None


class QuestionAnswer(LenientModel):
    values: list[str] = Field(default_factory=list)
    skipped: bool = False


class StructuredInput(LenientModel):
    status: Literal["answered", "skipped"] = "answered"
    answers: dict[str, QuestionAnswer] = Field(default_factory=dict)


class AddStructuredInput(ThreadParams):
    item_id: str
    input: StructuredInput


class Retry(ThreadParams):
    item_id: str


class WidgetAction(LenientModel):
    type: str
    payload: Any = None


class CustomAction(ThreadParams):
    item_id: str | None = None
    action: WidgetAction


class UpdateThread(ThreadParams):
    title: str = Field(max_length=1000)


class ListItems(ThreadParams, Paging):
    pass


class Feedback(ThreadParams):
    item_ids: list[str] = Field(max_length=1000)
    kind: Literal["positive", "negative"]


class CreateAttachmentParams(LenientModel):
    name: str
    size: int = Field(ge=0)
    mime_type: str


class DeleteAttachmentParams(LenientModel):
    attachment_id: str


class Transcribe(LenientModel):
    audio_base64: str
    mime_type: str
