"""A request's tools and other fields, for a model whose own server speaks this API."""

from collections.abc import Sequence
from contextlib import suppress

from minutebook_events.agenda import OfferedTool
from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_events.foreign_options import foreign_options
from minutebook_events.json_values import without_nulls
from minutebook_events.opaque import ApiExtras
from minutebook_events.options import SAMPLING_FIELDS, Options
from minutebook_formats.upstream.responses.items import API
from minutebook_gateway.doors.responses.request import CreateResponseRequest
from minutebook_gateway.doors.responses.tools import is_for_the_client, may_be_left_out

_MODELLED = {"safety_identifier", "prompt_cache_key", "user", "metadata", "max_tool_calls", "include"}
# These are about the connection to minutebook, or about who is behind the key.
_STOP_HERE = {"type", "stream_id", "stream_options", "background_options", "generate", *SAMPLING_FIELDS}


def relayed_options(
    request: CreateResponseRequest, tools: Sequence[JsonObject], hosted: Sequence[OfferedTool]
) -> Options:
    """`tools` are those that minutebook does not run. The functions that stand for them serve a fallback."""
    choice, mapping = request.tool_choice, request.tool_mapping
    chosen = None
    with suppress(Refusal):  # A choice that names the vendor's own tool has no other form.
        if mapping.functions or hosted or not tools:
            chosen = mapping.options(choice, hosted)
    if chosen is None and not tools:
        chosen = mapping.options(choice, hosted)
    passes_choice = choice != "auto" and not (hosted and chosen)
    fields = _fields(request) | ({"tool_choice": choice} if passes_choice else {})
    essential = [str(tool.get("type")) for tool in tools if not (is_for_the_client(tool) or may_be_left_out(tool))]
    essential += request.for_the_vendor_alone + ["tool_choice"] * (passes_choice and chosen is None)
    extras = ApiExtras(api=API, fields=fields, tools=tuple(map(_unmodelled, tools)), essential=tuple(essential))
    return request.options(**(chosen or {"tools": mapping.functions}), api_extras=extras).model_copy(
        update={"forget_reasoning": False}
    )


def _fields(request: CreateResponseRequest) -> JsonObject:
    unknown, sent = request.model_extra or {}, request.model_dump(include=_MODELLED, exclude_defaults=True)
    modelled = _STOP_HERE | foreign_options(unknown).keys()
    reasoning = without_nulls(**request.reasoning.model_dump(exclude={"effort"}, exclude_unset=True))
    nested = {
        "reasoning": {name: value for name, value in reasoning.items() if (name, value) != ("summary", "none")},
        "text": request.text.model_dump(exclude={"format"}, exclude_none=True),
        "context_management": [rule.model_dump(exclude_none=True) for rule in request.context_management],
    }
    rest = {name: value for name, value in unknown.items() if name not in modelled}
    return rest | sent | {name: value for name, value in nested.items() if value}


def _unmodelled(tool: JsonObject) -> JsonObject:
    """A function's description and parameters are already among the options."""
    if tool.get("type") != "function":
        return tool
    return {name: value for name, value in tool.items() if name not in ("description", "parameters") or value is None}
