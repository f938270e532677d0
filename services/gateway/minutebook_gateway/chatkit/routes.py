"""The one route. A request's type alone decides whether its answer is a document or a stream."""

from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeAlias, TypeVar

from litestar import post
from litestar.types import ASGIApp
from pydantic import BaseModel

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_gateway.chatkit import documents, files, inputs, messages, requests
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.validation import validated
from minutebook_gateway.web.wire import whole

_Handler: TypeAlias = Callable[[Call, Any], Awaitable[JsonObject | ASGIApp]]

_TYPES: dict[str, tuple[type[BaseModel], _Handler]] = {
    "threads.create": (requests.CreateThread, messages.create_thread),
    "threads.add_user_message": (requests.AddUserMessage, messages.add_user_message),
    "threads.retry_after_item": (requests.Retry, messages.retry),
    "threads.add_client_tool_output": (requests.AddToolOutput, inputs.add_tool_output),
    "threads.add_structured_input": (requests.AddStructuredInput, inputs.add_structured_input),
    "threads.custom_action": (requests.CustomAction, inputs.act),
    "threads.sync_custom_action": (requests.CustomAction, inputs.act_at_once),
    "threads.get_by_id": (requests.InThread, documents.get_thread),
    "threads.list": (requests.Paging, documents.list_threads),
    "threads.update": (requests.UpdateThread, documents.update_thread),
    "threads.delete": (requests.InThread, documents.delete_thread),
    "items.list": (requests.ListItems, documents.list_items),
    "items.feedback": (requests.Feedback, documents.give_feedback),
    "attachments.create": (requests.CreateAttachment, files.create_attachment),
    "attachments.delete": (requests.DeleteAttachment, files.delete_attachment),
    "input.transcribe": (requests.Transcribe, documents.transcribe_input),
}
_Params = TypeVar("_Params", bound=BaseModel)


class _Request(BaseModel, Generic[_Params]):
    params: _Params


@post()
async def serve(request: Call) -> ASGIApp:
    body = await request.json()
    if not isinstance(kind := body.get("type"), str) or kind not in _TYPES:
        raise Refusal("invalid_request", f"type: It must be one of {', '.join(_TYPES)}.", param="type")
    model, handler = _TYPES[kind]
    parsed = await request.aside_if_large(validated, _Request[model], body)  # type: ignore[valid-type]
    answer = await handler(request, parsed.params)
    return whole(answer) if isinstance(answer, dict) else answer
