"""The tools of a Messages request, and the choice among them."""

from minutebook_events.base import JsonObject
from minutebook_events.json_values import without_nulls
from minutebook_events.opaque import ApiExtras
from minutebook_events.options import NamedTool, Options
from minutebook_formats.upstream.messages.schemas import enforceable


def tool_fields(options: Options, extras: ApiExtras | None) -> JsonObject:
    """Under `none` the tools are still sent, because the cached prefix begins with them."""
    offered = options.tools if options.tool_choice == "none" else options.offered_tools
    functions = {tool["name"]: _function(tool, as_given=extras is not None) for tool in offered}
    tools = []
    for given in extras.tools if extras else ():
        if given.get("type", "custom") != "custom":
            tools.append(given)
        elif function := functions.pop(str(given.get("name")), None):
            tools.append(given | function)
    marks = options.api_extras.tools if options.api_extras and options.api_extras.api == "chat" else ()
    marked = {each.get("name"): each.get("cache_control") for each in marks}
    tools += (function | without_nulls(cache_control=marked.get(name)) for name, function in functions.items())
    return {"tools": tools} | without_nulls(tool_choice=_choice(options)) if tools else {}


def _function(tool: JsonObject, *, as_given: bool) -> JsonObject:
    schema = tool.get("parameters") or {"type": "object", "properties": {}}
    schema = schema if "type" in schema else {"type": "object"} | schema
    return without_nulls(
        name=tool["name"],
        description=tool.get("description"),
        input_schema=enforceable(schema) if tool.get("strict") and not as_given else schema,
        strict=tool.get("strict") if as_given else tool.get("strict") or None,
    )


def _choice(options: Options) -> JsonObject | None:
    asked = options.tool_choice
    if asked == "none":
        return {"type": "none"}
    one_at_a_time = {"disable_parallel_tool_use": True} if options.parallel_tool_calls is False else {}
    if isinstance(asked, NamedTool):
        return {"type": "tool", "name": asked.name, **one_at_a_time}
    if asked or one_at_a_time:
        return {"type": "any" if asked == "required" else "auto", **one_at_a_time}
    return None
