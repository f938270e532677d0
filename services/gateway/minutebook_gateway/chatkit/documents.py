"""The requests about threads that are answered with one JSON document."""

import re
from base64 import b64decode

from minutebook_events.base import JsonObject
from minutebook_events.chat.editing import RateMessage
from minutebook_events.chat.filing import TitleChat
from minutebook_events.chat.state import Chat
from minutebook_events.errors import Refusal
from minutebook_gateway.chatkit import requests
from minutebook_gateway.chatkit.links import with_urls
from minutebook_gateway.chatkit.loading import thread_chat, thread_items
from minutebook_gateway.chatkit.thread import DOOR, find, page_of, thread_of
from minutebook_gateway.core.transcription import transcribe
from minutebook_gateway.web.call import Call
from minutebook_views.chat_query import ChatQuery


async def get_thread(call: Call, params: requests.InThread) -> JsonObject:
    chat, _ = await thread_chat(call.gateway, params.thread_id, call.actor)
    return thread_of(chat, call.gateway.settings.chatkit, await _items_page(call, chat, requests.Paging(order="asc")))


async def list_threads(call: Call, params: requests.Paging) -> JsonObject:
    query = ChatQuery(
        doors=(DOOR,),
        order="position",
        descending=params.order == "desc",
        limit=params.size + 1,
        after=params.after or None,
    )
    rows = await call.gateway.library.find(call.actor, query)
    threads = [thread_of(row.chat, call.gateway.settings.chatkit) for row in rows[: params.size]]
    return page_of(threads, has_more=len(rows) > params.size)


async def update_thread(call: Call, params: requests.UpdateThread) -> JsonObject:
    chat = await call.gateway.library.write(params.thread_id, call.actor, TitleChat(params.title))
    return thread_of(chat, call.gateway.settings.chatkit)


async def delete_thread(call: Call, params: requests.InThread) -> JsonObject:
    await call.gateway.library.delete(params.thread_id, call.actor)
    return {}


async def list_items(call: Call, params: requests.ListItems) -> JsonObject:
    chat, _ = await thread_chat(call.gateway, params.thread_id, call.actor)
    return await _items_page(call, chat, params)


async def give_feedback(call: Call, params: requests.Feedback) -> JsonObject:
    chat, _ = await thread_chat(call.gateway, params.thread_id, call.actor)
    items = await thread_items(call.gateway, chat)
    rated = dict.fromkeys(find(items, item_id).message_id for item_id in params.item_ids)
    await call.gateway.library.write(chat.id, call.actor, *(RateMessage(id, params.kind) for id in rated))
    return {}


async def transcribe_input(call: Call, params: requests.Transcribe) -> JsonObject:
    media_type = params.mime_type.partition(";")[0].strip().lower()
    if not re.fullmatch(r"(audio|video)/[a-z0-9.+-]{1,100}", media_type):
        raise Refusal("invalid_request", "That is not a type of audio, as audio/webm is.", param="params.mime_type")
    try:
        audio = b64decode("".join(params.audio_base64.split()), validate=True)
    except ValueError:
        raise Refusal("invalid_request", "The audio is not base64.", param="params.audio_base64") from None
    return {"text": await transcribe(call.gateway.settings.transcription, audio, media_type)}


async def _items_page(call: Call, chat: Chat, paging: requests.Paging) -> JsonObject:
    items = await thread_items(call.gateway, chat)
    ids = list(items) if paging.order == "asc" else list(reversed(items))
    rest = ids[ids.index(find(items, paging.after).id) + 1 :] if paging.after else ids
    data = [await with_urls(call, chat.id, items[id].on_the_wire(chat.id)) for id in rest[: paging.size]]
    return page_of(data, has_more=len(rest) > paging.size)
