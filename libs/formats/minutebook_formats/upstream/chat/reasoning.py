"""A request for more or less reasoning, in the fields that a provider reads."""

from minutebook_events.base import JsonObject
from minutebook_events.json_values import without_nulls
from minutebook_events.options import Options
from minutebook_formats.effort import LEVELS, THINKING_KEYS, nearest_level, template_arguments, thinking_flag
from minutebook_formats.upstream.efforts import efforts_of
from minutebook_formats.upstream.target import Target


def arguments_for_template(target: Target, options: Options) -> JsonObject:
    asked = template_arguments(options.reasoning_effort, options.thinking, options.template_arguments)
    return {**target.extra_body.get("chat_template_kwargs", {}), **asked}


def reasoning_fields(target: Target, options: Options) -> JsonObject:
    if target.send_template_arguments:
        return _through_the_template(target, options)
    own, thinks, fields = options.template_arguments, options.thinking, target.row.chat.fields
    if fields is not None and "chat_template_kwargs" not in fields:  # Only what they say of thinking can be kept.
        thinks = thinking_flag(own) if thinks is None else thinks
        own = {name: value for name, value in own.items() if name not in THINKING_KEYS}
    effort = "none" if thinks is False else options.reasoning_effort
    if thinks and effort == "none":
        effort = None
    arguments = {"chat_template_kwargs": target.extra_body.get("chat_template_kwargs", {}) | own} if own else {}
    return arguments | _switched(target, options, effort, thinks)


def turns_reasoning_off(fields: JsonObject) -> bool:
    """Of what `reasoning_fields` gave."""
    return (
        fields.get("reasoning_effort") == "none"
        or fields.get("reasoning") == {"enabled": False}
        or thinking_flag(fields.get("chat_template_kwargs") or {"thinking": fields.get("thinking")}) is False
    )


def _through_the_template(target: Target, options: Options) -> JsonObject:
    arguments = arguments_for_template(target, options)
    # Servers merge the top-level effort into the template's arguments, so it goes only where it agrees with them.
    effort = options.reasoning_effort if arguments.get("reasoning_effort") == options.reasoning_effort else None
    if options.reasoning_effort == "none" and arguments.get("thinking_mode") == "disabled":
        effort = "none"
    return without_nulls(reasoning_effort=effort and _level(target, effort), chat_template_kwargs=arguments or None)


def _switched(target: Target, options: Options, effort: str | None, thinks: bool | None) -> JsonObject:
    if effort is None and thinks is None:
        return {}
    known, switch, is_on = efforts_of(target), target.row.chat.reasoning_switch, effort != "none"
    if known == ():
        return {}
    if switch == "effort" or switch in target.refused or (known and not is_on and "none" not in known):
        if known is None and options.adaptable and not target.row.chat.takes_any_effort:
            return {}  # A model that does not reason would refuse the field.
        effort = effort or ("medium" if known and "none" in known else None)
        return without_nulls(reasoning_effort=effort and _level(target, effort))
    level = _level(target, effort) if effort and is_on else None
    if switch == "thinking":
        return without_nulls(thinking={"type": "enabled" if is_on else "disabled"}, reasoning_effort=level)
    return {"reasoning_effort": level} if level else {"reasoning": {"enabled": is_on}}


def _level(target: Target, effort: str) -> str | None:
    if "reasoning_effort" in target.refused:
        return None
    known = efforts_of(target)
    levels = [each for each in known or ("none", *LEVELS) if f"reasoning_effort={each}" not in target.refused]
    if effort == "none" and effort not in levels and known is None:
        return None
    return effort if effort in levels else nearest_level(effort, levels)
