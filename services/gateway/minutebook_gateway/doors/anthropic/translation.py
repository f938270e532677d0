"""Converts a Messages request to our types.

A model whose server speaks Messages is passed everything. For any other, the door does what it can of Anthropic's work,
and refuses the rest by name.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import MessageDraft
from minutebook_events.chat.events import Purpose
from minutebook_events.opaque import ApiExtras, Opaque, needs_api
from minutebook_events.options import SAMPLING_FIELDS, Options, OutputFormat
from minutebook_events.parts import File, Image, Part, Text, ToolResult, text_of, without_opaque
from minutebook_formats.upstream.messages.marks import API
from minutebook_gateway.doors.anthropic.blocks import OtherBlock
from minutebook_gateway.doors.anthropic.citations import Passages
from minutebook_gateway.doors.anthropic.context_edits import Compact, OtherEdit
from minutebook_gateway.doors.anthropic.documents import DocumentBlock, SearchResultBlock
from minutebook_gateway.doors.anthropic.request import MessageRequest, PromptRequest
from minutebook_gateway.doors.anthropic.tools import ToolChange
from minutebook_gateway.doors.anthropic.turns import InputMessage, PartCleaner
from minutebook_gateway.doors.anthropic.web_search import OurSearch

_FOR_MESSAGES_ONLY: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("compaction", "container", "thread"), ()),
    "resumption": ({"type": "disabled"},),
    "inference_geo": ("global",),
}
"""Each with the values at which it asks for nothing."""
_READ_AND_PASSED_ON = ("thinking", "tool_choice", "output_config", "output_format", "mcp_servers", "context_management")
_MARK = "cache_control"
_FOR_THE_RECORD = {"metadata", "user", "safety_identifier", "store"}


class Translation(NamedTuple):
    drafts: Sequence[MessageDraft]
    options: Options
    search: OurSearch | None
    purpose: Purpose = "answer"
    applied_edits: Sequence[JsonObject] | None = None
    """None unless the door itself was asked for edits."""
    passages: Passages | None = None


def imitated(request: PromptRequest, search: OurSearch | None = None, keeps_marks: bool = False) -> Translation:
    """`keeps_marks` is for a provider that takes `cache_control` in another API."""
    if name := next(_beyond_other_apis(request, search), None):
        raise needs_api(name, API)
    passages = Passages()
    drafts = _drafts(request, _shown_turns(request), passages, _with_only_its_mark if keeps_marks else without_opaque)
    efforts = (turn.output_config.effort for turn in reversed(request.messages))
    options = _options(
        request,
        tools=[tool.function(with_examples=True) for tool in request.loaded_tools if tool.is_function],
        reasoning_effort=next(filter(None, efforts), request.output_config.effort),
        **(request.tool_choice.options() if request.tool_choice else {}),
    )
    edited = request.context_management.applied(drafts)
    reports = edited.reports if request.context_management.edits else None
    return Translation(edited.drafts, options, search, edited.purpose, reports, passages)


def passed_on(request: PromptRequest, search: OurSearch | None, headers: dict[str, str]) -> Translation:
    drafts = _drafts(request, request.messages, None, None)
    tools = [tool for tool in request.tools if not (search and tool.searches_the_web)]
    functions = [tool.function(with_examples=False) for tool in tools if tool.is_function]
    choice = request.tool_choice if len(functions) == len(tools) else None
    fields = _other_fields(request)
    if search and choice:  # It changes from one round of the reply to the next.
        del fields["tool_choice"]
    only_warms_the_cache = isinstance(request, MessageRequest) and request.max_tokens == 0
    extras = ApiExtras(
        api=API,
        fields=fields | ({"max_tokens": 0} if only_warms_the_cache else {}),
        headers=headers,
        tools=tuple(tool.rest() for tool in tools),
        # A fallback that speaks another API would get neither these nor the door's imitation of them.
        essential=tuple(dict.fromkeys((*_beyond_other_apis(request, search), *_imitable(request, drafts)))),
    )
    options = _options(
        request,
        tools=functions,
        reasoning_effort=request.output_config.effort,
        api_extras=extras,
        **(choice.options() if choice else {}),
        **({"max_tokens": 1} if only_warms_the_cache else {}),
    )
    return Translation(drafts, options, search)


def _with_only_its_mark(part: Part) -> Part:
    fields = (each.fields for each in part.opaque) if isinstance(part, Text | Image | File | ToolResult) else ()
    marks = tuple(Opaque(api=API, fields={_MARK: each[_MARK]}) for each in fields if _MARK in each)
    return without_opaque(part).model_copy(update={"opaque": marks}) if marks else without_opaque(part)


def _drafts(
    request: PromptRequest, turns: Sequence[InputMessage], passages: Passages | None, cleaned: PartCleaner | None
) -> list[MessageDraft]:
    parts: list[Part] = [block.part() for block in request.system]
    system = [MessageDraft("system", tuple(map(cleaned, parts) if cleaned else parts))] if text_of(parts) else []
    return system + [draft for turn in turns for draft in turn.drafts(passages, cleaned)]


def _shown_turns(request: PromptRequest) -> list[InputMessage]:
    last_asked = max((index for index, turn in enumerate(request.messages) if turn.role == "user"), default=0)
    return [turn for index, turn in enumerate(request.messages) if turn.clear_at == "never" or index >= last_asked]


def _options(request: PromptRequest, **own: Any) -> Options:
    format = request.output_config.format or request.output_format
    shared = {
        "max_tokens": request.max_tokens if isinstance(request, MessageRequest) else None,
        "stop": request.stop_sequences or None,
        "output_format": format and OutputFormat(json_schema=format.json_schema, strict=True),
        "continue_last": request.messages[-1].role == "assistant",
    }
    return request.to_options(**shared | own)


def _other_fields(request: PromptRequest) -> JsonObject:
    """Of the `metadata`, Anthropic takes only `user_id`. The rest is for the record."""
    extra = request.model_extra or {}
    unknown = {name: value for name, value in extra.items() if name not in SAMPLING_FIELDS | _FOR_THE_RECORD}
    known = request.as_written(_READ_AND_PASSED_ON)
    user_id = metadata.get("user_id") if isinstance(metadata := extra.get("metadata"), dict) else None
    return unknown | known | ({"metadata": {"user_id": user_id}} if user_id is not None else {})


def _beyond_other_apis(request: PromptRequest, search: OurSearch | None) -> Iterator[str]:
    extras = request.extras(*_FOR_MESSAGES_ONLY)
    yield from (name for name, value in extras.items() if value not in _FOR_MESSAGES_ONLY[name])
    yield from ["mcp_servers"] if request.mcp_servers else ()
    yield from request.output_config.extras("task_budget")
    if request.thinking and not request.thinking.is_known:
        yield f"thinking.{request.thinking.type}"
    for edit in request.context_management.edits:
        if isinstance(edit, OtherEdit) or (isinstance(edit, Compact) and edit.instructions):
            yield f"{edit.type}.instructions" if isinstance(edit, Compact) else edit.type
    for tool in request.loaded_tools:
        if not (tool.is_function or (search and tool.searches_the_web)):
            yield tool.type
        elif tool.is_function and "direct" not in tool.allowed_callers:
            yield "allowed_callers"
    for turn in request.messages:
        for block in turn.blocks:
            if isinstance(block, DocumentBlock) and block.is_a_file and block.wants_citations:
                yield "citations"
            elif isinstance(block, ToolChange) and isinstance(block.tool, OtherBlock):
                yield block.tool.type
            # What a vendor's tool did in an earlier answer can be left out.
            elif isinstance(block, OtherBlock) and turn.role != "assistant" and block.type != "compaction":
                yield block.name_in_errors


def _imitable(request: PromptRequest, drafts: Sequence[MessageDraft]) -> Iterator[str]:
    turns, edited = request.messages, request.context_management.applied(drafts)
    sources = [block for block in request.blocks if isinstance(block, DocumentBlock | SearchResultBlock)]
    found = {
        "context_management": edited.reports or edited.purpose != "answer",
        "compaction": any(block.type == "compaction" for block in request.blocks),
        "clear_at": len(_shown_turns(request)) < len(turns),
        "output_config": any(turn.output_config.effort for turn in turns),
        "input_examples": any(tool.input_examples for tool in request.tools),
        "tool_removal": any(block.type == "tool_removal" for block in request.blocks),
        "tool_addition": any(isinstance(block, ToolChange) and block.definition for block in request.blocks),
        "context": any(isinstance(block, DocumentBlock) and block.context for block in sources),
        "citations": any(block.wants_citations for block in sources),
        "document.source": any(piece.type != "text" for block in sources for piece in block.pieces),
    }
    return (name for name, is_there in found.items() if is_there)
