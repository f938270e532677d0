"""A chat as a thread: the path to its head, as items."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from minutebook_events.base import JsonObject
from minutebook_events.chat.omissions import is_fully_omitted, remaining_parts
from minutebook_events.chat.state import ChatSummary, Message
from minutebook_events.errors import not_found
from minutebook_events.json_values import without_nulls
from minutebook_events.parts import File, HiddenContext, Image, Mention, Quote, Text, ToolCall
from minutebook_gateway.doors.chatkit.item import ThreadItem, ThreadItems
from minutebook_gateway.doors.chatkit.live_steps import LiveSteps
from minutebook_gateway.doors.chatkit.reply_items import reply_items
from minutebook_settings.chatkit import ChatKitSettings

DOOR = "chatkit"


def thread_of(chat: ChatSummary, settings: ChatKitSettings, items: JsonObject | None = None) -> JsonObject:
    return without_nulls(
        id=chat.id,
        created_at=chat.created_at.isoformat(),
        title=chat.title,
        status={"type": "active"},
        allowed_image_domains=list(settings.allowed_image_domains) or None,
        items=items or page_of([], has_more=False),
    )


def page_of(data: list[JsonObject], *, has_more: bool) -> JsonObject:
    return without_nulls(data=data, has_more=has_more, after=data[-1]["id"] if has_more else None)


def items_of(messages: Iterable[Message], live_steps: LiveSteps | None = None) -> ThreadItems:
    live_steps = LiveSteps() if live_steps is None else live_steps
    return merge_items({}, (item for message in messages for item in _items(message, live_steps)))


def merge_items(earlier: ThreadItems, later: Iterable[ThreadItem]) -> ThreadItems:
    """A widget that is shown again keeps its first place, and its first time."""
    items = dict(earlier)
    for item in later:
        items[item.id] = replace(item, created_at=items[item.id].created_at) if item.id in items else item
    return items


def find_item(items: ThreadItems, item_id: str) -> ThreadItem:
    if item_id not in items:
        raise not_found("item", item_id)
    return items[item_id]


def attachment_of(id: str, name: str, media_type: str, preview_url: str) -> JsonObject:
    kind = {"type": "image", "preview_url": preview_url} if media_type.startswith("image/") else {"type": "file"}
    return {"id": id, "name": name, "mime_type": media_type, **kind}


def _items(message: Message, live_steps: LiveSteps) -> Iterator[ThreadItem]:
    if is_fully_omitted(message):
        return
    message = _without_omitted_parts(message) if message.omissions else message
    if message.role == "assistant":
        yield from reply_items(message, live_steps)
    elif message.role == "user" and (fields := _user_message_fields(message)):
        yield ThreadItem(message.id, "user_message", fields, message.id, message.created_at)


def _without_omitted_parts(message: Message) -> Message:
    """Replaces each omitted part with a hidden one, since calls refer to parts by index."""
    left = remaining_parts(message)
    parts = (
        part if i in left or isinstance(part, ToolCall) else HiddenContext() for i, part in enumerate(message.parts)
    )
    return message.model_copy(update={"parts": tuple(parts)})


def _user_message_fields(message: Message) -> JsonObject | None:
    """Returns the fields of a user's message, or None for a message that holds nothing for the user to see."""
    content = [_content(part) for part in message.parts if isinstance(part, Text | Mention)]
    files = (part for part in message.parts if isinstance(part, Image | File))
    attachments = [_attachment_fields(part, f"atc_{message.id}_{number}") for number, part in enumerate(files)]
    quote = next((part.text for part in message.parts if isinstance(part, Quote)), None)
    fields = without_nulls(
        content=content, attachments=attachments, quoted_text=quote, inference_options=options_of(message)
    )
    return fields if content or attachments or quote else None


def options_of(message: Message) -> JsonObject:
    options = message.extras.get(DOOR)
    return options if isinstance(options, dict) else {}


def _content(part: Text | Mention) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return without_nulls(**part.model_dump(exclude={"resolved"}) | {"type": "input_tag"})


def _attachment_fields(part: Image | File, spare_id: str) -> JsonObject:
    media_type = part.media_type or ("image/*" if isinstance(part, Image) else "application/octet-stream")
    return attachment_of(part.attachment_id or spare_id, part.name or part.type, media_type, part.url)
