"""Finds one caller's responses, conversations and items, in the log itself, so that none of it waits for a view."""

from collections.abc import Iterable, Sequence

from minutebook_events.base import JsonObject
from minutebook_events.chat.sent_settings import with_whole_extras
from minutebook_events.chat.state import Chat, Message
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal, not_found
from minutebook_events.parts import Carrier, OpaqueBlock, Part
from minutebook_formats.upstream.responses.items import own_fields
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.doors.responses import ids
from minutebook_gateway.doors.responses.file_search import RESULTS
from minutebook_gateway.doors.responses.history import is_conversation
from minutebook_gateway.doors.responses.hosted_calls import HostedCall
from minutebook_gateway.doors.responses.images import inline_images
from minutebook_gateway.doors.responses.response import response_of

DOOR = "responses"


class ResponseLookup:
    """Finds a caller's objects. Someone else's object gets the same error as a missing one."""

    def __init__(self, gateway: Gateway, actor: Actor) -> None:
        self.gateway, self.actor = gateway, actor

    async def response(self, id: str, *, even_unstored: bool = False) -> tuple[Chat, Message]:
        place = ids.reply_of(id)
        chat = await self._chat(place.chat_id if place else None)
        message = chat.messages.get(place.message_id) if chat and place else None
        request = message.extras.get("request") if message else None
        if not (chat and message and request and (request["store"] or even_unstored)) or chat.reply(message.id).hidden:
            raise not_found("response", id)
        return chat, message

    async def conversation(self, id: str) -> Chat:
        chat = await self._chat(ids.chat_of(id))
        if chat is None or chat.hidden or not is_conversation(chat):
            raise not_found("conversation", id)
        return chat

    async def current(self, chat_id: str, reply_id: str, include: Sequence[str] = ()) -> JsonObject:
        """The response object, as of now. It has what its request asked to `include`, and these too."""
        chat = await self._chat(chat_id)
        assert chat is not None
        message, reply = await self.gateway.live.checked_so_far(chat, reply_id), chat.reply(reply_id)
        whole = with_whole_extras(chat, message)
        response = response_of(
            chat_id,
            whole.model_copy(update={"extras": whole.extras | {"include": include}}) if RESULTS in include else whole,
            report_cached=self.gateway.models.reports_cached_tokens(reply.model),
        )
        await inline_images(self.gateway.chats, self.actor, chat_id, response["output"])
        if reply.running is reply.completions[0] and not message.parts:
            return response | {
                "status": "in_progress" if await self.gateway.live.has_begun(chat, reply_id) else "queued"
            }
        return response

    async def proposal(self, id: str) -> HostedCall:
        """The call that an approval request is about."""
        if (call := await self.hosted_call(id)) is None or not call.is_proposal:
            raise Refusal("invalid_request", f"There is no approval request {id[:100]!r}.", param="input")
        return call

    async def hosted_call(self, id: str) -> HostedCall | None:
        match await self.item(id):
            case chat, message, int(index) if not (chat.hidden or chat.reply(message.id).hidden):
                return (
                    None if message.omitted(chat.revision) & {None, index} else HostedCall.of(chat.id, message, index)
                )
        return None

    async def item(self, id: str) -> tuple[Chat, Message, int | None] | None:
        place = ids.place_of(id)
        chat = await self._chat(place.chat_id if place else None)
        if not (place and chat and (message := chat.messages.get(place.message_id))):
            return None
        if message.reply and message.reply.is_unchecked:
            return None
        return (chat, message, place.part_index) if place.part_index in (None, *range(len(message.parts))) else None

    async def has_chat_of(self, item_id: str) -> bool:
        place = ids.place_of(item_id)
        return place is not None and await self._chat(place.chat_id) is not None

    async def parts_by_vendors(self, item_ids: Iterable[str]) -> dict[str, Part]:
        """Those of these items that an upstream wrote in this API, by id, and its own tools' items in their replies."""
        places = {id: place for id in item_ids if (place := ids.place_of(id)) and place.part_index is not None}
        chats = {chat_id: await self._chat(chat_id) for chat_id in {place.chat_id for place in places.values()}}
        named_replies = {(place.chat_id, place.message_id) for place in places.values()}
        replies = {(chat_id, id): _vendors_parts(chats[chat_id], id) for chat_id, id in named_replies}
        named = ((id, replies[place[:2]].get(place.part_index)) for id, place in places.items())
        blocks = (part for parts in replies.values() for part in parts.values() if isinstance(part, OpaqueBlock))
        by_their_ids = {id: block for block in blocks if (id := own_fields(block.opaque)["item"].get("id"))}
        return {id: part for id, part in named if part} | by_their_ids

    async def _chat(self, chat_id: str | None) -> Chat | None:
        chat = await self.gateway.chats.load_or_none(chat_id, self.actor, even_deleted=True)
        return chat if chat and chat.door == DOOR else None


def _vendors_parts(chat: Chat | None, reply_id: str) -> dict[int | None, Part]:
    message = chat.messages.get(reply_id) if chat and not chat.hidden else None
    if not (chat and message and message.reply) or message.reply.hidden or message.reply.is_unchecked:
        return {}
    omitted = message.omitted(chat.revision)
    kept = ((index, part) for index, part in enumerate(message.parts) if not omitted & {None, index})
    return {index: part for index, part in kept if isinstance(part, Carrier) and "item" in own_fields(part.opaque)}
