"""Conversations, and their items."""

from litestar import delete, get, post
from litestar.params import FromPath
from pydantic import Field

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import AddMessages, AnnotateChat, ChatCommand, CreateChat, OmitMessage
from minutebook_events.chat.prompt import history
from minutebook_events.chat.state import Chat
from minutebook_events.errors import not_found
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.responses.context import check_results
from minutebook_gateway.responses.history import conversation_items
from minutebook_gateway.responses.ids import ItemPlace, conversation_id
from minutebook_gateway.responses.input_items import Item
from minutebook_gateway.responses.items import items_of
from minutebook_gateway.responses.lookup import DOOR, Lookup
from minutebook_gateway.responses.paging import listed, page
from minutebook_gateway.responses.pictures import fill_in
from minutebook_gateway.responses.request import Metadata
from minutebook_gateway.responses.resolving import drafts_of
from minutebook_gateway.responses.tools import Toolbox
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.fields import Lenient

_MOST_ITEMS = 20


class Labelled(Lenient):
    metadata: Metadata = Field(default_factory=dict)


class NewConversation(Labelled):
    items: list[Item] = Field(default_factory=list, max_length=_MOST_ITEMS)


class NewItems(Lenient):
    items: list[Item] = Field(min_length=1, max_length=_MOST_ITEMS)


@post("/conversations", status_code=200)
async def create_conversation(request: Call) -> JsonObject:
    body = await request.parsed(NewConversation) if await request.body() else NewConversation()
    ids = await request.ids()
    create = CreateChat(ids.make("chat"), DOOR, extras={"metadata": body.metadata})
    return _conversation(await _write(request, create.chat_id, create, await _adding(request, None, body.items, ids)))


@get("/conversations/{id:str}")
async def read_conversation(request: Call, id: FromPath[str]) -> JsonObject:
    return _conversation(await _find(request, id))


@post("/conversations/{id:str}", status_code=200)
async def update_conversation(request: Call, id: FromPath[str]) -> JsonObject:
    chat, body = await _find(request, id), await request.parsed(Labelled)
    return _conversation(await _write(request, chat.id, AnnotateChat({"metadata": body.metadata})))


@delete("/conversations/{id:str}", status_code=200)
async def delete_conversation(request: Call, id: FromPath[str]) -> JsonObject:
    await request.gateway.library.delete((await _find(request, id)).id, request.actor)
    return {"id": id, "object": "conversation.deleted", "deleted": True}


@get("/conversations/{id:str}/items")
async def list_items(request: Call, id: FromPath[str]) -> JsonObject:
    items = list(conversation_items(chat := await _find(request, id)))
    shown = page(request, (item for _, item, _ in items), {item["id"] for _, item, deleted in items if deleted})
    await fill_in(request.gateway.log, chat.id, shown["data"])
    return shown


@post("/conversations/{id:str}/items", status_code=200)
async def add_items(request: Call, id: FromPath[str]) -> JsonObject:
    chat, body = await _find(request, id), await request.parsed(NewItems)
    adding = await _adding(request, chat, body.items, await request.ids())
    chat = await _write(request, chat.id, adding)
    return listed([item for message_id in adding.drafts for _, item in items_of(chat.id, chat.messages[message_id])])


@get("/conversations/{id:str}/items/{item_id:str}")
async def read_item(request: Call, id: FromPath[str], item_id: FromPath[str]) -> JsonObject:
    place, item = _item(await _find(request, id), item_id)
    await fill_in(request.gateway.log, place.chat_id, [item])
    return item


@delete("/conversations/{id:str}/items/{item_id:str}", status_code=200)
async def delete_item(request: Call, id: FromPath[str], item_id: FromPath[str]) -> JsonObject:
    place, _ = _item(await _find(request, id), item_id)
    return _conversation(await _write(request, place.chat_id, OmitMessage(place.message_id, place.part_index)))


async def _find(request: Call, id: str) -> Chat:
    return await Lookup(request.gateway, request.actor).conversation(id)


async def _adding(request: Call, chat: Chat | None, items: list[Item], ids: Ids) -> AddMessages:
    drafts = await drafts_of(Lookup(request.gateway, request.actor), items, Toolbox([]))
    check_results(history(chat, chat.head, chat.revision) if chat else [], drafts)
    return AddMessages({ids.make("msg", index): draft for index, draft in enumerate(drafts)})


async def _write(request: Call, chat_id: str, *commands: ChatCommand) -> Chat:
    return await request.gateway.library.write(chat_id, request.actor, *commands)


def _item(chat: Chat, item_id: str) -> tuple[ItemPlace, JsonObject]:
    for place, item, deleted in conversation_items(chat):
        if item["id"] == item_id and not deleted:
            return place, item
    raise not_found("item", item_id)


def _conversation(chat: Chat) -> JsonObject:
    made_at = int(chat.created_at.timestamp())
    return {
        "id": conversation_id(chat.id),
        "object": "conversation",
        "created_at": made_at,
        "metadata": chat.extras["metadata"],
    }


routes = [
    *(create_conversation, read_conversation, update_conversation, delete_conversation),
    *(list_items, add_items, read_item, delete_item),
]
