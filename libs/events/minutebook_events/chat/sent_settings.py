"""The large settings that a stateless client sends with every request, which a chat holds once."""

from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from minutebook_events.base import JsonObject
from minutebook_events.chat.person_names import NAMING_FIELDS
from minutebook_events.chat.state import Chat, Message
from minutebook_events.json_patch import Patch, difference, patched, size_of
from minutebook_events.options import Options

_LARGE_OPTIONS = {"instructions", "tools", "output_format", "api_extras"}
_READ_FROM_THE_REPLY = ("store", "listed", "approved")


class Settings(NamedTuple):
    """`value` has the large `options`, and the `extras`. `tools` has every tool so far, for patches to name."""

    reply_id: str
    value: JsonObject
    tools: list[Any]


def whole_options(chat: Chat, reply_id: str, options: Options) -> Options:
    """The options of one of a reply's own completions, with what its recipe only refers to."""
    first, patches = _origin(chat, message := chat.messages[reply_id])
    if first is None or first is message:
        return options
    large = Options.model_validate(_versions(chat, message)[-1].value["options"]) if patches else _first_options(first)
    return options.model_copy(update={name: getattr(large, name) for name in _LARGE_OPTIONS})


def with_whole_extras(chat: Chat, message: Message) -> Message:
    """If the owner has since deleted a reply that the recipe refers to, the message stays as it is stored."""
    first, patches = _origin(chat, message)
    if first is None or first is message:
        return message
    extras = _versions(chat, message)[-1].value["extras"] if patches else from_json(to_json(first.extras))
    return message.model_copy(update={"extras": message.extras | extras})


def settings_change(chat: Chat, like: str, options: Options, extras: JsonObject) -> tuple[str, Patch]:
    """The reply whose settings are nearest to these, from `like` back, and the patch that makes them these."""
    first, patches = _origin(chat, chat.messages[like])
    if first and not patches and _as_text(_first_options(first), first.extras) == _as_text(options, extras):
        return first.id, {}  # As for nearly every step of an agent.
    new, (*earlier, last) = _as_json(options, extras), _versions(chat, chat.messages[like])
    patch = difference(last.value, new, last.tools)
    # What changes every time, such as the clock, is measured from one version, so that patches do not pile up.
    if patch and earlier and len(earlier[-1].tools) == len(last.tools):
        other = difference(earlier[-1].value, new, last.tools)
        if size_of(other) <= size_of(patch) + 32:
            return earlier[-1].reply_id, other
    return last.reply_id, patch


def settings_of(chat: Chat, reply_id: str) -> Settings | None:
    """None if the owner has deleted a reply that they depend on."""
    return next(reversed(_versions(chat, chat.messages[reply_id])), None) if reply_id in chat.messages else None


def small_options(options: Options, *, with_tool_names: bool) -> Options:
    """What stays in the event. A reply that runs tools of ours tells the caller's from them by name."""
    names = tuple({"name": tool.get("name")} for tool in options.tools) if with_tool_names else ()
    return options.model_copy(update=dict.fromkeys(_LARGE_OPTIONS) | {"tools": names})


def small_extras(extras: JsonObject, *, with_names: bool) -> JsonObject:
    """What stays in the event. Views index the names of people from there, when the settings are new."""
    wanted = (*_READ_FROM_THE_REPLY, *(NAMING_FIELDS if with_names else ()))
    small = {name: extras[name] for name in wanted if extras.get(name) not in (None, {})}
    if isinstance(request := extras.get("request"), dict):
        small["request"] = small_extras(request, with_names=with_names)
    return small


def _origin(chat: Chat, reply: Message) -> tuple[Message | None, list[tuple[str, Patch]]]:
    """The reply that holds this one's settings whole, or None if a link is gone. The patches since are newest first."""
    patches: list[tuple[str, Patch]] = []
    while reply.reply and (recipe := reply.reply.recipe) and recipe.settings_of:
        patches += [(reply.id, recipe.settings_patch)] if recipe.settings_patch else []
        if recipe.settings_of not in chat.messages:
            return None, []
        reply = chat.messages[recipe.settings_of]
    return reply, patches


def _first_options(reply: Message) -> Options:
    return reply.reply.completions[0].options if reply.reply and reply.reply.completions else Options()


def _versions(chat: Chat, reply: Message) -> list[Settings]:
    """The settings that a reply had, after the version that they were patched from. Empty if a link is gone."""
    first, patches = _origin(chat, reply)
    if first is None:
        return []
    value = _as_json(_first_options(first), first.extras)
    tools = {id(tool): tool for tool in _tools_in(value)}
    versions = [Settings(first.id, value, list(tools.values()))]
    for reply_id, patch in reversed(patches):
        value = patched(value, patch, versions[-1].tools)
        tools |= {id(tool): tool for tool in _tools_in(value)}
        versions = [versions[-1], Settings(reply_id, value, list(tools.values()))]
    return versions


def _as_text(options: Options, extras: JsonObject) -> bytes:
    large = to_json(options, include=_LARGE_OPTIONS, exclude_none=True, by_alias=False)
    return b'{"options":%b,"extras":%b}' % (large, to_json(extras))


def _as_json(options: Options, extras: JsonObject) -> JsonObject:
    value: JsonObject = from_json(_as_text(options, extras))
    return value


def _tools_in(value: JsonObject) -> list[Any]:
    options, request = value["options"], value["extras"].get("request")
    holders = (options, options.get("api_extras", {}), request if isinstance(request, dict) else {})
    return [tool for holder in holders for tool in holder.get("tools", ()) if isinstance(tool, dict)]
