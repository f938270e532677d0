"""Finds one caller's responses, conversations and items, in the log itself, so that none of it waits for a view."""

from collections.abc import Iterator, Sequence

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import Draft
from minutebook_events.chat.decide_steps import DENIED
from minutebook_events.chat.prompt import has_standing, history, is_standing_order
from minutebook_events.chat.state import Chat, Message
from minutebook_events.chat.threads import as_sent
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal, not_found
from minutebook_events.parts import Reasoning, Summary, Text, ToolCall, ToolResult
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.responses import ids
from minutebook_gateway.responses.acts import Act
from minutebook_gateway.responses.hosted_items import ApprovalResponse, Hosted, call_drafts
from minutebook_gateway.responses.input_items import (
    CallItem,
    Compaction,
    Item,
    OutputItem,
    Reference,
    ShellOutputItem,
    Spoken,
)
from minutebook_gateway.responses.items import items_of, toolbox_of
from minutebook_gateway.responses.pictures import fill_in
from minutebook_gateway.responses.response import response_of
from minutebook_gateway.responses.tools import Toolbox

DOOR = "responses"


class Shelf:
    """What belongs to someone else is missing, in the same words."""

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

    async def current(self, chat_id: str, reply_id: str) -> JsonObject:
        """The response object, as of now."""
        chat = await self._chat(chat_id)
        assert chat is not None
        message, reply = await self.gateway.reading.so_far(chat, reply_id), chat.reply(reply_id)
        if reply.is_unchecked:
            message = message.model_copy(update={"parts": ()})  # This API has no way to take output back.
        response = response_of(chat_id, message, report_cached=self.gateway.turns.reports_cached_tokens(reply.model))
        await fill_in(self.gateway.log, chat_id, response["output"])
        if reply.running is reply.completions[0] and not message.parts:
            first = await self.gateway.log.deltas.of(chat_id, reply.completions[0].id)
            return response | {"status": "in_progress" if await first.is_begun() else "queued"}
        return response

    async def drafts(self, items: Sequence[Item], toolbox: Toolbox) -> list[Draft]:
        drafts = []
        for item in items:
            if isinstance(item, Spoken):
                drafts.append(item.draft(toolbox))
            elif isinstance(item, Hosted):
                drafts += await self._hosted(item)
            elif isinstance(item, Reference):
                drafts += await self._referred_to(item.id)
            elif isinstance(item, Compaction):
                drafts += await self._summary(item.encrypted_content, _awaited_calls(items))
        return drafts

    async def proposal(self, id: str) -> Act:
        """The call that an approval request is about."""
        if (act := await self._act(id)) is None or not act.is_proposal:
            raise Refusal("invalid_request", f"There is no approval request {id[:100]!r}.", param="input")
        return act

    async def _hosted(self, item: Hosted) -> list[Draft]:
        """The log has more of a call than its item does, such as what a search found."""
        if (
            isinstance(item, ApprovalResponse)
            and not item.approve
            and (act := await self._act(item.approval_request_id))
        ):
            told = Text(text=f"{DENIED} {item.reason}".strip())
            result = ToolResult(call_id=act.asked.id, content=(told,), is_error=True)
            return call_drafts(act.asked, result, item.as_sent())
        if item.type in ("web_search_call", "image_generation_call") and (act := await self._act(item.id)):
            return call_drafts(act.asked, act.result, item.as_sent()) if act.result else []
        return item.drafts()

    async def _act(self, id: str) -> Act | None:
        match await self._item(id):
            case chat, message, int(index) if not (chat.hidden or chat.reply(message.id).hidden):
                return None if message.removed(chat.revision) & {None, index} else Act.of(chat.id, message, index)
        return None

    async def _referred_to(self, id: str) -> list[Draft]:
        found = await self._item(id)
        if found is None or not _is_readable(*found):
            raise Refusal("not_found", f"There is no item {id[:100]!r}.", param="input")
        chat, message, index = found
        if index is None:
            return [draft_of(message)]
        if act := Act.of(chat.id, message, index):
            return call_drafts(act.asked, act.result, act.item | {"result": None}) if act.result else []
        if not isinstance(part := message.parts[index], Text | Reasoning | ToolCall | Summary):
            return []  # A hosted call brings its own result.
        extras = {"callee": toolbox_of(message).callee(part.name)._asdict()} if isinstance(part, ToolCall) else {}
        return [Draft("assistant", (part,), extras=extras)]

    async def _summary(self, pointer: str, awaited: set[str]) -> list[Draft]:
        """The summary, between the system messages that it did not cover and any calls that are answered only now."""
        if found := await self._item(pointer):
            chat, message, index = found
            is_deleted = message.reply is not None and message.reply.hidden
            if not is_deleted and (parts := message.parts[index or 0 :]) and isinstance(parts[0], Summary):
                covered = history(chat, message.parent_id, chat.revision, turn=message.id)
                calls = {p.id: p for m in covered for p in m.parts if isinstance(p, ToolCall) and p.id in awaited}
                orders = map(draft_of, filter(is_standing_order, covered))
                return [
                    *orders,
                    Draft("assistant", parts[:1]),
                    *(Draft("assistant", (call,)) for call in calls.values()),
                ]
        raise Refusal(
            "invalid_request", "That compaction item was not made here for you, or has been deleted.", param="input"
        )

    async def _item(self, id: str) -> tuple[Chat, Message, int | None] | None:
        place = ids.place_of(id)
        chat = await self._chat(place.chat_id if place else None)
        if not (place and chat and (message := chat.messages.get(place.message_id))):
            return None
        if message.reply and message.reply.is_unchecked:
            return None
        return (chat, message, place.part_index) if place.part_index in (None, *range(len(message.parts))) else None

    async def _chat(self, chat_id: str | None) -> Chat | None:
        chat = (await self.gateway.log.chats.load(chat_id)).state if chat_id else None
        return chat if chat and (chat.owner, chat.door) == (self.actor.id, DOOR) else None


def is_conversation(chat: Chat) -> bool:
    return "metadata" in chat.extras


def draft_of(message: Message) -> Draft:
    return Draft(message.role, message.parts, message.name, {} if message.reply else message.extras)


def copied(messages: Sequence[Message]) -> list[Draft]:
    """For another chat, or for none. What tools showed stays behind, since a `stored:` URL is its chat's alone."""
    return [draft_of(message) for message in messages if not (message.reply and message.role == "user")]


def input_of(chat: Chat, reply: Message) -> list[Message]:
    """The messages that came with the reply's own request."""
    if chat.reply(reply.id).thread:
        return as_sent(chat, reply.id)
    return [message for message in chat.path(reply.parent_id) if message.pending_on == reply.id]


def conversation_items(chat: Chat) -> Iterator[tuple[ids.Place, JsonObject, bool]]:
    """Each item that has ever been in the conversation, and whether it has been deleted."""
    for message in chat.path(chat.head):
        turn, removed = message.id if message.reply else message.pending_on, message.removed(chat.revision)
        if turn is None or has_standing(chat, turn, chat.revision):
            for place, item in items_of(chat.id, message):
                yield place, item, bool(removed & {None, place.part_index})


def _awaited_calls(items: Sequence[Item]) -> set[str]:
    answered = {item.call_id for item in items if isinstance(item, OutputItem | ShellOutputItem)}
    return answered - {item.call_id for item in items if isinstance(item, CallItem)}


def _is_readable(chat: Chat, message: Message, index: int | None) -> bool:
    if is_conversation(chat):
        return not chat.hidden and not message.removed(chat.revision) & {None, index}
    reply = message if message.reply else chat.messages.get(message.pending_on or "")
    return reply is not None and reply.extras.get("request", {}).get("store", True) and not chat.reply(reply.id).hidden
