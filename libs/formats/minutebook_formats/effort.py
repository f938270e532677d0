"""One request for more or less reasoning, in every dialect that chat templates read."""

from collections.abc import Collection

from minutebook_events.base import JsonObject
from minutebook_formats.families import FAMILIES

LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")
THINKING_KEYS = ("enable_thinking", "thinking", "thinking_mode", "reasoning_effort")

_ON = {"enable_thinking": True, "thinking_mode": "enabled"}
_OFF = {"enable_thinking": False, "thinking_mode": "disabled"}
_WORDS_FOR_OFF = ("none", "off", "disabled", "false", "chat")


def template_arguments(effort: str | None, thinking: bool | None, given: JsonObject) -> JsonObject:
    """Returns the client's template arguments, plus the effort in every spelling unless they already set thinking."""
    if any(key in given for key in THINKING_KEYS):
        return dict(given)
    level = {} if effort in (None, "none") else {"reasoning_effort": effort}
    if thinking is None and effort is not None:
        thinking = bool(level)
    if thinking is None:
        return dict(given)
    return {**given, **_ON, **level} if thinking else {**given, **_OFF}


def nearest_level(effort: str, accepted: Collection[str]) -> str | None:
    """Returns the nearest accepted level, the higher on a tie. Never `max` unless asked for: it can cost far more."""
    asked = LEVELS.index(effort) if effort in LEVELS else 0
    levels = [level for level in reversed(LEVELS) if level in accepted and (level != "max" or effort == "max")]
    return min(levels, key=lambda level: abs(LEVELS.index(level) - asked), default=None)


def thinking_flag(arguments: JsonObject) -> bool | None:
    """Whether these template arguments turn thinking on or off, or None if they leave it to the model."""
    value = next((arguments[key] for key in THINKING_KEYS if arguments.get(key) is not None), None)
    if isinstance(value, dict):
        value = value.get("type")
    if isinstance(value, str):
        return value.lower() not in _WORDS_FOR_OFF
    return None if value is None else bool(value)


def starts_in_reasoning(family: str, arguments: JsonObject, *, has_tools: bool, default: bool | None) -> bool:
    """Where output starts when the prompt cannot be seen. `default` is the model's `thinking` setting."""
    row = FAMILIES[family]
    if row.prompt_opens_reasoning != "if_thinking":
        return row.prompt_opens_reasoning == "always"
    flag = thinking_flag(arguments)
    if flag is not None:
        return flag
    if default is not None:
        return default
    return row.thinks_unasked == "always" or (row.thinks_unasked == "with_tools" and has_tools)
