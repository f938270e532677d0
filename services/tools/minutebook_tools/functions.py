"""A typed function, as a tool: its signature is the schema, and its docstring the description."""

import inspect
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from minutebook_events.base import JsonObject
from minutebook_events.json_text import whole_characters
from minutebook_events.parts import Text
from minutebook_tools.base import Result, Running, Tool, ToolError
from minutebook_tools.context import Context
from minutebook_tools.live import LiveCall
from minutebook_tools.marks import Function, IsTool
from minutebook_tools.runner import Runner

_CONTEXT = (Context, Context | None)


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def as_tool(function: Function, mark: IsTool, runner: Runner) -> Tool:
    """Raises TypeError if the signature does not say what a model is to send."""
    types = get_type_hints(function, include_extras=True)
    wanting_context = [name for name, kind in types.items() if kind in _CONTEXT]
    model = _arguments_model(function, types)
    schema = model.model_json_schema(schema_generator=_WithoutTitles)
    del schema["title"]

    async def run(arguments: JsonObject, call: Running) -> Result:
        assert isinstance(call, LiveCall)
        named = _typed(model, arguments) | dict.fromkeys(wanting_context, Context(call))
        return _result(await runner.call(function, **named))

    return Tool(function.__name__, inspect.getdoc(function) or "", schema, run, mark.repeatable, mark.timeout)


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


def _result(value: object) -> Result:
    if isinstance(value, Result):
        return value
    text = value if isinstance(value, str) else "Done." if value is None else to_json(value, fallback=str).decode()
    return Result((Text(text=whole_characters(text)),))
