"""The parameters of each type of request."""

from typing import Annotated, Any, Literal

from pydantic import Field

from minutebook_events.base import JsonObject
from minutebook_gateway.web.fields import Lenient

PAGE, LARGEST_PAGE = 20, 200
_MOST_PARTS, _MOST_ATTACHMENTS = 500, 50


class InputText(Lenient):
    type: Literal["input_text"]
    text: str


class InputTag(Lenient):
    type: Literal["input_tag"]
    id: str
    text: str
    data: JsonObject = Field(default_factory=dict)
    group: str | None = None
    interactive: bool = False


class ToolChoice(Lenient):
    id: str


class InferenceOptions(Lenient):
    model: str | None = None
    tool_choice: ToolChoice | None = None


class Input(Lenient):
    content: list[Annotated[InputText | InputTag, Field(discriminator="type")]] = Field(max_length=_MOST_PARTS)
    attachments: list[str] = Field(max_length=_MOST_ATTACHMENTS)
    quoted_text: str | None = None
    inference_options: InferenceOptions


class InThread(Lenient):
    thread_id: str


class Paging(Lenient):
    limit: int = Field(PAGE, ge=0)
    order: Literal["asc", "desc"] = "desc"
    after: str | None = None

    @property
    def size(self) -> int:
        return min(self.limit or PAGE, LARGEST_PAGE)


class CreateThread(Lenient):
    input: Input


class AddUserMessage(InThread):
    input: Input


class AddToolOutput(InThread):
    result: Any = None


class Answer(Lenient):
    values: list[str] = Field(default_factory=list)
    skipped: bool = False


class Submission(Lenient):
    status: Literal["answered", "skipped"] = "answered"
    answers: dict[str, Answer] = Field(default_factory=dict)


class AddStructuredInput(InThread):
    item_id: str
    input: Submission


class Retry(InThread):
    item_id: str


class WidgetAction(Lenient):
    type: str
    payload: Any = None


class CustomAction(InThread):
    item_id: str | None = None
    action: WidgetAction


class UpdateThread(InThread):
    title: str = Field(max_length=1000)


class ListItems(InThread, Paging):
    pass


class Feedback(InThread):
    item_ids: list[str] = Field(max_length=1000)
    kind: Literal["positive", "negative"]


class CreateAttachment(Lenient):
    name: str
    size: int = Field(ge=0)
    mime_type: str


class DeleteAttachment(Lenient):
    attachment_id: str


class Transcribe(Lenient):
    audio_base64: str
    mime_type: str
