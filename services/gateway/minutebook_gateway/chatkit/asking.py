"""Requests as the core's commands."""

import json
from collections.abc import Mapping, Sequence

from minutebook_events.agenda import Action
from minutebook_events.chat.commands import Draft, GiveInput
from minutebook_events.chat.state import Chat
from minutebook_events.errors import Refusal
from minutebook_events.options import NamedTool, Options
from minutebook_events.parts import File, Image, Mention, Part, Quote, Text, written
from minutebook_events.toolset import Toolset
from minutebook_gateway.chatkit import requests
from minutebook_gateway.chatkit.item import Items
from minutebook_gateway.chatkit.reply_items import is_paused
from minutebook_gateway.chatkit.thread import DOOR, find
from minutebook_gateway.chatkit.waits import APPROVAL, APPROVE
from minutebook_gateway.core.ask import Ask
from minutebook_settings.chatkit import ChatKitSettings

_LONGEST_TITLE = 80
_OF_A_TAG = {"id", "text", "data", "group", "interactive"}


def parts_in(input: requests.Input) -> list[Part]:
    parts: list[Part] = [
        Text(text=each.text) if each.type == "input_text" else Mention(**each.model_dump(include=_OF_A_TAG))
        for each in input.content
    ]
    if not (written(parts).strip() or input.attachments or input.quoted_text):
        raise Refusal("invalid_request", "The message is empty.", param="params.input.content")
    return [*parts, Quote(text=input.quoted_text)] if input.quoted_text else parts


def draft_of(parts: Sequence[Part], options: requests.InferenceOptions) -> Draft:
    kept = options.model_dump(include={"model": True, "tool_choice": {"id"}}, exclude_none=True)
    return Draft("user", tuple(parts), extras={DOOR: kept})


def title_of(draft: Draft) -> str:
    names = (part.name for part in draft.parts if isinstance(part, Image | File) and part.name)
    return " ".join((written(draft.parts).strip() or next(names, ""))[:1000].split())[:_LONGEST_TITLE].strip()


def ask_for(
    chat_id: str, options: requests.InferenceOptions, toolsets: Mapping[str, Toolset], settings: ChatKitSettings
) -> Ask:
    """A reply with the tools that every thread has, and the one that the user chose."""
    tool_ids = [*(id for id, toolset in toolsets.items() if toolset.kind == "client"), *settings.tool_ids]
    model_options = Options(instructions=settings.instructions, truncate=settings.truncate)
    if choice := options.tool_choice:
        choosable = [id for id in dict.fromkeys((*tool_ids, *settings.choosable_tool_ids)) if id in toolsets]
        if choice.id not in choosable:
            message = f"There is no tool {choice.id[:100]!r} to choose. Threads have: {', '.join(choosable) or 'none'}."
            raise Refusal("invalid_request", message, param="params.input.inference_options.tool_choice.id")
        tools, tool_ids = toolsets[choice.id].tools, [*tool_ids, choice.id]
        forced = NamedTool(name=tools[0].name) if len(tools) == 1 else "required"
        model_options = model_options.model_copy(update={"tool_choice": forced})
    return Ask(chat_id, (), options.model or None, model_options, tool_ids=list(dict.fromkeys(tool_ids)))


def model_of(chat: Chat) -> str | None:
    return next((message.reply.model for message in reversed(chat.path(chat.head)) if message.reply), None)


def is_being_written(chat: Chat) -> bool:
    replies = (message.reply for message in chat.path(chat.head) if message.reply) if chat.active else ()
    return any(reply.status == "active" and not is_paused(reply) for reply in replies)


def tool_output(params: requests.AddToolOutput, items: Items) -> GiveInput:
    for item in reversed(items.values()):
        if item.type == "client_tool_call" and item.fields["status"] == "pending" and item.step_id:
            return GiveInput(item.message_id, item.step_id, result=json.dumps(params.result, ensure_ascii=False))
    raise Refusal("conflict", "No client tool call is pending in this thread.")


def structured_input(params: requests.AddStructuredInput, chat: Chat, items: Items) -> GiveInput:
    item = find(items, params.item_id)
    if item.type != "structured_input" or item.step_id is None:
        raise _not_a("structured input")
    submitted = params.input.answers if params.input.status == "answered" else {}
    answers = {id: answer.values for id, answer in submitted.items() if not answer.skipped}
    if (call := chat.reply(item.message_id).call(item.step_id)) and call.awaits == "approval":
        return GiveInput(item.message_id, item.step_id, approval=answers.get(APPROVAL, [])[:1] == [APPROVE])
    return GiveInput(item.message_id, item.step_id, answers=answers)


def known_at_retry(params: requests.Retry, items: Items) -> Items:
    """The client drops whatever follows the message by itself."""
    if find(items, params.item_id).type != "user_message":
        raise _not_a("user message")
    return dict(list(items.items())[: list(items).index(params.item_id) + 1])


def action_in(params: requests.CustomAction, items: Items) -> Action:
    if params.item_id and find(items, params.item_id).type != "widget":
        raise _not_a("widget")
    return Action(type=params.action.type, payload=params.action.payload, widget_id=params.item_id or None)


def _not_a(kind: str) -> Refusal:
    return Refusal("invalid_request", f"That item is not a {kind}.", param="params.item_id")
