"""This door's ids embed ours, so any gateway finds a response or an item from its id alone, with no index."""

import re
from typing import NamedTuple

_HEX = "([0-9a-f]{24})"
_RESPONSE = re.compile(f"resp_{_HEX}{_HEX}")
_CONVERSATION = re.compile(f"conv_{_HEX}")
_ITEM = re.compile(f"[a-z]+_{_HEX}{_HEX}([0-9a-f]{{2,6}})?")


class ItemPlace(NamedTuple):
    """An input item is a whole message. An output item is one part of a reply."""

    chat_id: str
    message_id: str
    part_index: int | None = None

    def item_id(self, prefix: str) -> str:
        part = "" if self.part_index is None else f"{self.part_index:02x}"
        return f"{prefix}_{_bare(self.chat_id)}{_bare(self.message_id)}{part}"


def response_id(chat_id: str, reply_id: str) -> str:
    return f"resp_{_bare(chat_id)}{_bare(reply_id)}"


def conversation_id(chat_id: str) -> str:
    return f"conv_{_bare(chat_id)}"


def container_id(chat_id: str) -> str:
    return f"cntr_{_bare(chat_id)}"


def reply_of(id: str) -> ItemPlace | None:
    match = _RESPONSE.fullmatch(id)
    return ItemPlace(f"chat_{match[1]}", f"reply_{match[2]}") if match else None


def chat_of(id: str) -> str | None:
    match = _CONVERSATION.fullmatch(id)
    return f"chat_{match[1]}" if match else None


def place_of(id: str) -> ItemPlace | None:
    if (match := _ITEM.fullmatch(id)) is None:
        return None
    if match[3] is None:
        return ItemPlace(f"chat_{match[1]}", f"msg_{match[2]}")
    return ItemPlace(f"chat_{match[1]}", f"reply_{match[2]}", int(match[3], 16))


def _bare(id: str) -> str:
    return id.partition("_")[2]
