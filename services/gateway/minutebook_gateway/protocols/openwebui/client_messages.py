"""The messages of a document that differ from those stored, as the copies that the chat's rules merge."""

from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.chat.client_merge import ClientMessage
from minutebook_events.chat.state import Message
from minutebook_events.chat.trees import resolve_parents
from minutebook_events.foreign_exports.open_webui import CONTENT_KEYS, parts_of
from minutebook_events.foreign_exports.values import time_in
from minutebook_events.json_values import json_equal
from minutebook_events.parts import STORED, File, Image, Part, Role, Text, text_of
from minutebook_gateway.protocols.openwebui.extras_keys import ABSENT, FIELD, NAME, fields_in, prefixed, without
from minutebook_gateway.protocols.openwebui.history import History, implied_fields, message_fields
from minutebook_gateway.protocols.openwebui.replies import REPLY_KEYS, shows_reply_ended
from minutebook_gateway.protocols.openwebui.values import role_of


def client_messages_of(sent: dict[str, JsonObject], history: History) -> list[ClientMessage]:
    changed = {name: sent[name] for name in _in_sibling_order(sent) if _differs(sent[name], history.messages.get(name))}
    changed = _orphans_of(changed, history) | changed
    ids = {name: history.id(name) for name in changed}
    wanted = {ids[name]: _parent_id(message, history) for name, message in changed.items()}
    stored = {id: message.parent_id for id, message in history.chat.messages.items()}
    parents = resolve_parents(wanted, dict.fromkeys(history.chat.deleted_messages) | stored)
    return [_copy(name, message, ids[name], parents[ids[name]], history) for name, message in changed.items()]


def extras_as_it_reads(message: Message) -> JsonObject:
    """Returns the extras that make a copy of a reply, which is a plain message, read as the reply did."""
    fields = without(message_fields(message), "id", "parentId", "role") | {"done": True}
    is_trimmed = fields["content"] != text_of(message.parts)
    others = {key: value for key, value in message.extras.items() if key != ABSENT and not key.startswith(FIELD)}
    return others | prefixed(fields if is_trimmed else without(fields, "content"))


def _differs(sent: JsonObject, stored: JsonObject | None) -> bool:
    if stored is None:
        return True
    is_behind = sent.get("done") is False and stored.get("done") is True
    return not is_behind and not json_equal(without(sent, "childrenIds"), without(stored, "childrenIds"))


def _in_sibling_order(sent: dict[str, JsonObject]) -> list[str]:
    """Lists messages in the document's order, but with siblings in the order of their parent's `childrenIds`."""
    order, places = list(sent), {name: place for place, name in enumerate(sent)}
    for name, message in sent.items():
        if isinstance(listed := message.get("childrenIds"), list) and len(listed) > 1:
            known = dict.fromkeys(child for child in listed if isinstance(child, str) and child in sent)
            children = [child for child in known if sent[child].get("parentId") == name]
            for place, child in zip(sorted(places[child] for child in children), children, strict=True):
                order[place] = child
    return order


def _orphans_of(changed: dict[str, JsonObject], history: History) -> dict[str, JsonObject]:
    """Returns the messages that were stored before their parents, whose parents have now arrived."""
    new = changed.keys() - history.messages.keys()
    return {name: each for name, each in history.messages.items() if _text(each.get("parentId")) in new}


def _parent_id(message: JsonObject, history: History) -> str | None:
    name = _text(message.get("parentId"))
    return None if name is None else history.id(name)


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _copy(name: str, sent: JsonObject, id: str, parent_id: str | None, history: History) -> ClientMessage:
    stored, role = history.stored(name), role_of(sent)
    before = history.messages.get(name, {})
    if stored and sent.get("role") == before.get("role"):
        role = stored.role
    parts = _parts(sent, role, stored)
    keys = ["content"] if stored and stored.reply else CONTENT_KEYS
    is_unchanged = stored and all(json_equal(sent.get(key), before.get(key)) for key in keys)
    text = text_of(stored.parts if stored and is_unchanged and not stored.reply else parts)
    extras = _extras(name, sent, role, text, has_parent=parent_id is not None)
    if stored and stored.reply:
        extras = without(extras, ABSENT, *(FIELD + key for key in REPLY_KEYS))
    held = [ABSENT, *prefixed(fields_in(stored.extras))] if stored else []
    return ClientMessage(
        id=id,
        parent_id=parent_id,
        role=role,
        parts=None if is_unchanged else parts,
        extras=without(extras, NAME) if name == id else extras,
        dropped=tuple(key for key in held if key not in extras),
        written_at=time_in(sent.get("timestamp")),
        shows_reply_ended=shows_reply_ended(sent, before),
    )


def _parts(sent: JsonObject, role: Role, stored: Message | None) -> tuple[Part, ...]:
    """A reply's `output` is ours, and says nothing new. Stored files are in no document, so a rewrite keeps them."""
    if stored and stored.reply:
        return parts_of({"content": sent.get("content")}, role)
    parts = parts_of(sent, role)
    if not stored or (role == stored.role and all(isinstance(part, Text) for part in parts)):
        return parts
    return *parts, *(part for part in stored.parts if isinstance(part, Image | File) and part.url.startswith(STORED))


def _extras(name: str, sent: JsonObject, role: str, text: str, *, has_parent: bool) -> JsonObject:
    """Returns the fields that neither the message nor its place in the tree implies."""
    usual = implied_fields(name, role)
    known = [key for key in ("id", "parentId", "role") if sent.get(key) == usual[key]]
    known += ["content"] if sent.get("content") == text else []
    fields = without(sent, "childrenIds", *known, *(["parentId"] if has_parent else []))
    absent = [key for key in usual if key not in sent]
    return {NAME: name} | prefixed(fields) | ({ABSENT: absent} if absent else {})
