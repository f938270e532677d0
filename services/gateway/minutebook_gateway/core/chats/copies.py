"""The commands that make a clone or a fork. Stored files are copied, since no object is shared between chats."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Literal

from minutebook_events.chat.commands import ChatCommand, CreateChat
from minutebook_events.chat.copies import (
    ExtrasOf,
    MessageNode,
    commands_for_tree,
    head_of,
    nodes_of,
    urls_in,
    with_urls_replaced,
)
from minutebook_events.chat.events import Origin
from minutebook_events.chat.message_edits import MoveHead
from minutebook_events.chat.metadata import FileChat, PinChat, TagChat
from minutebook_events.chat.state import Chat
from minutebook_events.errors import not_found
from minutebook_events.parts import STORED
from minutebook_log import Log
from minutebook_log.record.files import StoredFile

_UNTITLED = "New Chat"


async def copy_commands(
    log: Log,
    fetch: Callable[[str], Awaitable[StoredFile]],
    chat: Chat,
    new_id: str,
    kind: Literal["clone", "fork"],
    title: str | None,
    message_id: str | None,
    extras_of: ExtrasOf,
) -> list[ChatCommand]:
    nodes, head = nodes_of(chat, extras_of), message_id or head_of(chat)
    if head and not any(id == head for id, _, _ in nodes):
        raise not_found("message", head)
    title = title or ("Clone of {}" if kind == "clone" else "{} (fork)").format(chat.title or _UNTITLED)
    origin = Origin(kind=kind, chat_id=chat.id, message_id=head)
    return [
        CreateChat(new_id, chat.door, title, chat.extras, origin, chat.person),
        *commands_for_tree(await with_own_files(log, new_id, nodes, fetch)),
        *([MoveHead(head)] if head else []),
        FileChat(chat.folder_id),
        PinChat(chat.pinned),
        TagChat(chat.tags),
    ]


def stored_urls(nodes: Sequence[MessageNode]) -> set[str]:
    return {url for _, _, draft in nodes for url in urls_in(draft.parts) if url.startswith(STORED)}


async def with_own_files(
    log: Log, chat_id: str, nodes: list[MessageNode], fetch: Callable[[str], Awaitable[StoredFile]]
) -> list[MessageNode]:
    urls = {url: await log.files.put(log.chats.subject(chat_id), await fetch(url)) for url in stored_urls(nodes)}
    if not urls:
        return nodes
    return [
        (id, parent_id, replace(draft, parts=with_urls_replaced(draft.parts, urls))) for id, parent_id, draft in nodes
    ]
