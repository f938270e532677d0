"""The one route. A request's type alone decides whether its answer is a document or a stream."""

from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeAlias, TypeVar

from litestar import post
from litestar.types import ASGIApp
from pydantic import BaseModel

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_gateway.doors.chatkit import file_handlers, input_handlers, message_handlers, requests, thread_handlers
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.responder import json_app
from minutebook_gateway.web.validation import validated

_Handler: TypeAlias = Callable[[GatewayRequest, Any], Awaitable[JsonObject | ASGIApp]]

_TYPES: dict[str, tuple[type[BaseModel], _Handler]] = {
    "threads.create": (requests.CreateThread, message_handlers.create_thread),
    "threads.add_user_message": (requests.AddUserMessage, message_handlers.add_user_message),
    "threads.retry_after_item": (requests.Retry, message_handlers.retry),
    "threads.add_client_tool_output": (requests.AddToolOutput, input_handlers.add_tool_output),
    "threads.add_structured_input": (requests.AddStructuredInput, input_handlers.add_structured_input),
    "threads.custom_action": (requests.CustomAction, input_handlers.custom_action),
    "threads.sync_custom_action": (requests.CustomAction, input_handlers.sync_custom_action),
    "threads.get_by_id": (requests.ThreadParams, thread_handlers.get_thread),
    "threads.list": (requests.Paging, thread_handlers.list_threads),
    "threads.update": (requests.UpdateThread, thread_handlers.update_thread),
    "threads.delete": (requests.ThreadParams, thread_handlers.delete_thread),
    "items.list": (requests.ListItems, thread_handlers.list_items),
    "items.feedback": (requests.Feedback, thread_handlers.give_feedback),
    "attachments.create": (requests.CreateAttachmentParams, file_handlers.create_attachment),
    "attachments.delete": (requests.DeleteAttachmentParams, file_handlers.delete_attachment),
    "input.transcribe": (requests.Transcribe, thread_handlers.transcribe_input),
}
_Params = TypeVar("_Params", bound=BaseModel)


class _RequestBody(BaseModel, Generic[_Params]):
    params: _Params


@post()
async def serve(request: GatewayRequest) -> ASGIApp:
    body = await request.json()
    if not isinstance(kind := body.get("type"), str) or kind not in _TYPES:
        raise Refusal("invalid_request", f"type: It must be one of {', '.join(_TYPES)}.", param="type")
    model, handler = _TYPES[kind]
    parsed = await request.in_thread_if_large(validated, _RequestBody[model], body)  # type: ignore[valid-type]
    answer = await handler(request, parsed.params)
    return json_app(answer) if isinstance(answer, dict) else answer
