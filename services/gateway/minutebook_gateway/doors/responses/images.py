"""Puts the bytes of generated images into items and events, on their way out."""

import base64
from collections.abc import Iterable

from minutebook_events.base import JsonObject
from minutebook_events.envelope import Actor
from minutebook_events.parts import STORED
from minutebook_gateway.core.chats.access import ChatAccess

_HOLDERS = {"image_generation_call": "result", "response.image_generation_call.partial_image": "partial_image_b64"}


async def inline_images(chats: ChatAccess, actor: Actor, chat_id: str, things: Iterable[JsonObject]) -> None:
    for thing in things:
        holder = thing.get("item", thing)
        if (field := _HOLDERS.get(holder["type"])) and (holder.get(field) or "").startswith(STORED):
            file = await chats.file(chat_id, actor, holder[field])
            holder[field] = base64.b64encode(file.data).decode()
