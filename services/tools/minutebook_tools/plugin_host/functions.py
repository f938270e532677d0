"""How each kind of function is called, and what is made of its result."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from minutebook_events.base import JsonObject
from minutebook_events.json_text import parse_json, repair_surrogates, storable_json
from minutebook_events.json_values import as_text
from minutebook_events.parts import Citation
from minutebook_tools.base import ToolError
from minutebook_tools.context import Context
from minutebook_tools.decorators import ActionMark, Function, ToolMark
from minutebook_tools.output_limits import storable
from minutebook_tools.plugin_host.call import PluginCall
from minutebook_tools.plugin_protocol import DeclaredFunction

_LONGEST_TEXT = 200_000
_CONTEXT = (Context, Context | None)


@dataclass(frozen=True)
class PluginFunction:
    """A plug-in's function.

    `begin` gives the function's result, or an awaitable of it. `finish` turns that into plain JSON.
    """

    declared: DeclaredFunction
    begin: Callable[[PluginCall], Any]
    finish: Callable[[PluginCall, Any], Any]


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def as_tool(function: Function, mark: ToolMark) -> PluginFunction:
    """Wraps a function as a tool whose schema is its signature. Raises TypeError if that gives no usable schema."""
    types = get_type_hints(function, include_extras=True)
    wanting_context = [name for name, kind in types.items() if kind in _CONTEXT]
    model = _arguments_model(function, types)
    schema = model.model_json_schema(schema_generator=_WithoutTitles)
    del schema["title"]

    def begin(call: PluginCall) -> Any:
        return function(**_typed(model, *call.arguments) | dict.fromkeys(wanting_context, Context(call)))

    description, parameters = inspect.getdoc(function) or "", parse_json(to_json(schema))
    return PluginFunction(
        DeclaredFunction(inspect.iscoroutinefunction(function), mark, description, parameters), begin, _result
    )


def as_handler(function: Function, mark: ActionMark) -> PluginFunction:
    declared = DeclaredFunction(inspect.iscoroutinefunction(function), mark)
    return PluginFunction(declared, lambda call: function(*call.arguments, Context(call)), lambda *_: None)


def as_guardrail(function: Function) -> PluginFunction:
    return PluginFunction(
        DeclaredFunction(inspect.iscoroutinefunction(function)), lambda call: function(*call.arguments), _reason
    )


def as_hook(function: Function) -> PluginFunction:
    """Wraps a hook, which is passed whichever of `chat_id`, `owner` and `person` it has as parameters."""
    wanted = {"chat_id", "owner", "person"} & inspect.signature(function).parameters.keys()

    def begin(call: PluginCall) -> Any:
        return function(*call.arguments, **{name: getattr(call.call_scope, name) for name in wanted})

    finish = _citation if function.__name__ == "map_citation" else _text
    return PluginFunction(DeclaredFunction(inspect.iscoroutinefunction(function)), begin, finish)


def _arguments_model(function: Function, types: dict[str, Any]) -> type[BaseModel]:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("it must return its result, and not yield it")
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"its parameter {name} cannot be given by name")
        if name not in types:
            raise TypeError(f"its parameter {name} has no type")
        if types[name] not in _CONTEXT:
            # Under an alias, since a name such as `json` or `copy` is taken on a pydantic model.
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"argument_{name}"] = Annotated[types[name], Field(alias=name)], default
    return create_model("Arguments", **fields)


def _typed(model: type[BaseModel], arguments: JsonObject) -> dict[str, Any]:
    try:
        return {name.removeprefix("argument_"): value for name, value in model.model_validate(arguments)}
    except ValidationError as error:
        fault = error.errors()[0]
        raise ToolError(f"The arguments do not fit: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None


def _result(_: PluginCall, value: object) -> str:
    text = value if isinstance(value, str) else "Done." if value is None else to_json(value, fallback=str).decode()
    return repair_surrogates(text)


def _reason(_: PluginCall, verdict: object) -> str | None:
    return None if not verdict else verdict if isinstance(verdict, str) else "The plug-in tripped."


def _text(_: PluginCall, result: Any) -> str | None:
    return None if result is None else repair_surrogates(as_text(result))[:_LONGEST_TEXT]


def _citation(call: PluginCall, result: Any) -> JsonObject | None:
    """Builds a citation from a hook's result, which is either a citation or the fields to change."""
    if result is None:
        return None
    changes = result.model_dump() if isinstance(result, Citation) else result
    return storable(Citation.model_validate(call.arguments[0].model_dump() | storable_json(changes))).model_dump()
