"""A later export of a chat that is already here. It adds what is new, and undoes nothing that was done here."""

from collections.abc import Sequence

from minutebook_events.chat.client_merge import ClientMessage, MergeMessages
from minutebook_events.chat.commands import AddMessages, ChatCommand, MessageDraft
from minutebook_events.chat.copies import MessageNode, commands_for_tree
from minutebook_events.chat.message_edits import MoveHead
from minutebook_events.chat.metadata import DateChat
from minutebook_events.chat.state import Chat, Message
from minutebook_events.chat.trees import resolve_parents
from minutebook_events.foreign_exports.conversation import MISSING_FILES, is_blank
from minutebook_events.foreign_exports.pieces import ImportNote
from minutebook_events.parts import text_of

_DIFFERS = "Messages whose text differs from the one that is already here, which stays"


def update_commands(chat: Chat, commands: Sequence[ChatCommand], notes: list[ImportNote]) -> list[ChatCommand]:
    """Returns the commands that update `chat`, given the `commands` that would create it. Empty if nothing is new."""
    nodes, head = _contents(commands)
    new, completed = list[MessageNode](), list[ClientMessage]()
    stands_for: dict[str | None, str | None] = {None: None}
    for id, parent_id in resolve_parents({id: node[1] for id, node in nodes.items()}, {}).items():
        draft, stored = nodes[id][2], chat.messages.get(id)
        stands_for[id] = id if stored or id not in chat.deleted_messages else stands_for[parent_id]
        if stored is None:
            new += [(id, stands_for[parent_id], draft)] if stands_for[id] == id else []
        elif _is_completed_by(stored, draft):
            dropped = () if MISSING_FILES in draft.extras else (MISSING_FILES,)
            completed.append(ClientMessage(id, stored.parent_id, stored.role, draft.parts, draft.extras, dropped))
        elif text_of(stored.parts) != text_of(draft.parts):
            notes.append(ImportNote(_DIFFERS, chat.title or ""))
    if not new and not completed:
        return []
    went_on_here = chat.head is not None and chat.head not in nodes
    head = (stands_for.get(head) if new and not went_on_here else None) or chat.head
    dates = [each.updated_at for each in commands if isinstance(each, DateChat)]
    return [
        *commands_for_tree(new),
        MergeMessages(completed),
        *([MoveHead(head)] if head else []),
        *([DateChat(chat.created_at, max(chat.updated_at, *dates))] if dates else []),
    ]


def _contents(commands: Sequence[ChatCommand]) -> tuple[dict[str, MessageNode], str | None]:
    nodes: dict[str, MessageNode] = {}
    head = None
    for command in commands:
        if isinstance(command, MergeMessages):
            head = command.head
            for copy in command.copies:
                draft = MessageDraft(copy.role, copy.parts or (), None, copy.extras, copy.written_at)
                nodes[copy.id] = copy.id, copy.parent_id, draft
        elif isinstance(command, AddMessages):
            parent_id = command.parent if isinstance(command.parent, str) else None
            for id, draft in command.drafts.items():
                nodes[id], parent_id = (id, parent_id, draft), id
        elif isinstance(command, MoveHead):
            head = command.message_id
    return nodes, head if head in nodes else next(reversed(nodes), None)


def _is_completed_by(stored: Message, draft: MessageDraft) -> bool:
    """Whether the draft completes a message that was imported blank, or without files that have now come."""
    if stored.reply or stored.omissions:
        return False
    if is_blank(stored.parts):
        return not stored.edited and bool(text_of(draft.parts))
    lacks_fewer = len(draft.extras.get(MISSING_FILES, ())) < len(stored.extras.get(MISSING_FILES, ()))
    return lacks_fewer and text_of(stored.parts) == text_of(draft.parts)
