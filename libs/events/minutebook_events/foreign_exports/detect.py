"""Which reader a record is for, and what a record or a file seems to be when there is none."""

import json
import re
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.foreign_exports import chatgpt, claude, librechat
from minutebook_events.foreign_exports.conversation import ImportedConversation
from minutebook_events.foreign_exports.values import an_object
from minutebook_events.json_text import MAX_VALUES, JsonLimitExceeded, parse_json

READABLE = "Exports from ChatGPT, Claude, LibreChat, Open WebUI and minutebook can be imported."
MOST_IN_A_MAPPING = 4 * MAX_VALUES  # ChatGPT keeps every search result, and little of that is stored here.

_BY_KEYS = {
    "an export from Chatbot UI": ("version", "history", "folders"),
    "an export from Google AI Studio": ("chunkedPrompt",),
    "a prompt from Google AI Studio": ("runSettings",),
    "a chat from Grok": ("conversation", "responses"),
    "an export from Grok": ("conversations", "projects"),
    "an export from DeepSeek": ("mapping", "inserted_at"),
    "Gemini's activity, from Google Takeout": ("header", "products", "time"),
    "an export from LobeChat": ("exportType", "state"),
    "an export from NextChat": ("chat-next-web-store",),
    "a dataset in the ShareGPT format": ("conversations", "from"),
    "a session of Claude Code": ("sessionId", "parentUuid"),
    "a chat from SillyTavern": ("mes", "is_user"),
    "an export from Telegram": ("messages", "from_id"),
    "ChatGPT's user.json, and not its conversations.json": ("chatgpt_plus_user",),
    "ChatGPT's shared_conversations.json, and not its conversations.json": ("conversation_id", "is_anonymous"),
    "ChatGPT's message_feedback.json, and not its conversations.json": ("conversation_id", "rating"),
    "Claude's users.json, and not its conversations.json": ("uuid", "email_address"),
    "Claude's projects.json, and not its conversations.json": ("uuid", "docs"),
    "Claude's memories.json, and not its conversations.json": ("conversations_memory",),
}
_NEVER_JSON = {
    rb"\x1f\x8b": "compressed with gzip: unpack it first",
    rb"7z\xbc\xaf|Rar!|\xfd7zXZ|BZh[1-9]1AY|\x28\xb5\x2f\xfd": "an archive that is no zip: unpack it first",
    rb".{256}\0ustar": "a tar archive: unpack it first",
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"SQLite format 3\0": "an SQLite database, such as Open WebUI's webui.db: export its chats as JSON",
    rb"(\xef\xbb\xbf)?\s*<(?i:!doctype|html)": "a web page, such as ChatGPT's chat.html: import its zip instead",
    rb"(\xef\xbb\xbf)?\s*<\?xml": "XML",
}
_TEXTS = {
    r"\s*[\[{]": None,
    r"--\S+\r\nContent-Disposition": "a multipart form: send the file itself as the body",
    r"(# )?Conversation\s+(#+\s+|- )conversationId": "LibreChat's export as text or Markdown: export the chat as JSON",
    r"#+ ": "Markdown",
    r'("?[\w ]+"?[,;\t])+"?[\w ]+"?\r?\n': "a table, such as CSV",
    r"[^\0]+\Z": "plain text",
    r".": "binary data",
}


def parse_record(text: bytes) -> Any:
    """Raises ValueError with the cause."""
    try:
        return parse_json(text, MOST_IN_A_MAPPING if b'"mapping"' in text and b'"author"' in text else MAX_VALUES)
    except JsonLimitExceeded:
        if b'"children"' in text and b'"isCreatedByUser"' in text:
            return librechat.parse_nested(text)
        raise


def conversation_in(record: JsonObject) -> ImportedConversation | None:
    """Open WebUI's clients put whatever they import under `chat`. Its own documents have a `history`."""
    for fields in (record, an_object(record.get("chat"))):
        for product in () if "messages" in an_object(fields.get("history")) else (chatgpt, claude, librechat):
            if product.matches(fields):
                conversation: ImportedConversation = product.read(fields)
                return conversation
    return None


def known_as(record: JsonObject) -> str | None:
    """The name of an export that has no reader. It goes by the record's keys, and those of its lists' first items."""
    firsts = (an_object(value[0]) for value in record.values() if isinstance(value, list) and value)
    keys = set(record).union(*firsts)
    return next((name for name, marks in _BY_KEYS.items() if keys.issuperset(marks)), None)


def described(record: JsonObject) -> str:
    keys = ", ".join(json.dumps(key[:40], ensure_ascii=False) for key in list(record)[:8])
    return known_as(record) or (f"some other JSON, with the keys {keys}" if keys else "an empty object")


def never_json(head: bytes) -> str | None:
    """What a file is, if its first bytes show that no part of it is worth reading."""
    return next((name for mark, name in _NEVER_JSON.items() if re.match(mark, head, re.DOTALL)), None)


def other_text(head: bytes) -> str | None:
    """What a file seems to be, unless it begins as JSON."""
    text = head.decode(json.detect_encoding(head), "replace")
    return next((name for mark, name in _TEXTS.items() if re.match(mark, text, re.DOTALL)), None)
