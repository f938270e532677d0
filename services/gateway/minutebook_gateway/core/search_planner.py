"""Settles what a reply searches: the sources that its caller may read, and attachments too long for its model."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeVar

from pydantic_core import to_json

from minutebook_events.agenda import OfferedTool
from minutebook_events.chat.extractions import Extraction
from minutebook_events.chat.prompt import history, with_instructions_and_summary
from minutebook_events.chat.state import Message
from minutebook_events.collections.collection import Collection
from minutebook_events.collections.kept_file import KeptFile
from minutebook_events.context_room import USUAL_CONTEXT, notice_about, room_in
from minutebook_events.documents import UnreadableFile
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.file_search import FILE_SEARCH, FUNCTION, FileSearch
from minutebook_events.options import NamedTool, Options
from minutebook_events.outcome import estimate_tokens
from minutebook_events.parts import File, ToolCall, length_of, with_contents
from minutebook_formats.upstream.estimate import most_tokens_in
from minutebook_gateway.core.chats.access import ChatAccess
from minutebook_gateway.core.collections.collections import Collections
from minutebook_gateway.core.collections.files import KeptFiles
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.turn_request import TurnRequest

MOST_SOURCES = 100

_MOST_CHARACTERS_A_TOKEN = 5
_T = TypeVar("_T")


class SearchPlanner:
    def __init__(self, chats: ChatAccess, collections: Collections, files: KeptFiles) -> None:
        self._chats, self._collections, self._files = chats, collections, files

    async def planned(
        self,
        actor: Actor,
        request: TurnRequest,
        ids: RequestIds,
        context: int | None,
        attachments: Mapping[str, tuple[File, Extraction]],
    ) -> TurnRequest:
        """Returns the request with its search complete, and with the tool. Without a source it has neither."""
        if request.search is None and not attachments:
            return request
        sizes = {key: text.tokens for key, (_, text) in attachments.items() if text.tokens}
        conversation, searches = await self._conversation_tokens(actor, request), request.search is not None
        room = room_in(context or USUAL_CONTEXT, request.options, conversation, sizes, searches=searches)
        too_long = {key: attachments[key][0].name or "A file" for key in room.too_long}
        search = (request.search or FileSearch()).model_copy(
            update={"attachments": too_long, "tokens": room.passage_tokens}
        )
        search = await self._readable(actor, search)
        return _with_search(request, search, ids) if search.has_sources else replace(request, search=None)

    async def _conversation_tokens(self, actor: Actor, request: TurnRequest) -> int:
        is_whole = request.thread or not isinstance(request.chat, str)
        chat = None if is_whole else await self._chats.load_or_none(request.chat_id, actor)
        earlier = list[Message]()
        if chat and request.parent is not None:
            last = request.parent if isinstance(request.parent, str) and request.parent in chat.messages else chat.head
            earlier = with_instructions_and_summary(history(chat, last, chat.revision), Options())
        length = sum(map(length_of, with_contents(part for each in earlier for part in each.parts)))
        settings = to_json((request.options.instructions, request.options.tools))
        return estimate_tokens(length + sum(draft.length for draft in request.drafts) + len(settings))

    async def _readable(self, actor: Actor, search: FileSearch) -> FileSearch:
        """Files that fit are given whole, since a request such as "Summarise it" would find nothing in them."""
        collections = await _found(
            self._usable_collection, actor, search.collection_ids, search.optional_collection_ids
        )
        files = await _found(self._readable_file, actor, search.file_ids, search.optional_file_ids)
        whole, room = set(search.whole_file_ids), search.tokens // (2 if collections or search.attachments else 1)
        for file in (file for file in files if file.id not in whole):
            document = await self._files.document(actor, file.id)
            if (size := most_tokens_in(document.text[: _MOST_CHARACTERS_A_TOKEN * (room + 1)])) <= room:
                whole.add(file.id)
                room -= size
        sources = {
            "collection_ids": tuple(each.id for each in collections),
            "file_ids": tuple(file.id for file in files if file.id not in whole),
            "whole_file_ids": tuple(file.id for file in files if file.id in whole),
        }
        return search.model_copy(update=sources | {"optional_collection_ids": (), "optional_file_ids": ()})

    async def _usable_collection(self, actor: Actor, id: str) -> Collection:
        if (collection := await self._collections.get(actor, id)).has_expired(datetime.now(UTC)):
            raise Refusal("invalid_request", f"The collection {id} has expired, since it was not used for too long.")
        return collection

    async def _readable_file(self, actor: Actor, id: str) -> KeptFile:
        if unread := (file := await self._files.get(actor, id)).latest.unread:
            raise UnreadableFile(file.name, unread)
        return file


async def _found(
    get: Callable[[Actor, str], Awaitable[_T]], actor: Actor, required: Sequence[str], optional: Sequence[str]
) -> list[_T]:
    if len(ids := dict.fromkeys([*required, *optional])) > MOST_SOURCES:
        raise Refusal("invalid_request", f"A reply can search {MOST_SOURCES} collections, and as many files.")
    found = []
    for id in ids:
        try:
            found.append(await get(actor, id))
        except Refusal as refusal:
            if id in required or refusal.problem.retry_after:
                raise
    return found


def _with_search(request: TurnRequest, search: FileSearch, ids: RequestIds) -> TurnRequest:
    """The tool goes first, so that it keeps its name beside any other of the server's."""
    asked = next((tool for tool in request.tools if tool.id == FILE_SEARCH), None)
    tool, options, max_calls = asked or _tool_beside(request.options), request.options, request.max_calls
    tools = [tool, *(each for each in request.tools if each is not asked)]
    if asked and not search.attachments and _rules_out(request, tool):
        return replace(request, search=search, tools=tools)
    call = ToolCall(id=ids.make("search")[-9:], name=tool.name, arguments="{}")
    notice = "" if options.output_format or options.continue_last else notice_about(list(search.attachments.values()))
    is_the_only_tool = len(tools) == 1 and not (options.tools or request.tool_ids)
    if options.tool_choice == NamedTool(name=tool.name) or (options.tool_choice == "required" and is_the_only_tool):
        options = options.model_copy(update={"tool_choice": None})  # The first search is the call that it demands.
    if max_calls is not None and not (asked and max_calls):
        max_calls += 1  # The caller's limit is on the calls that it knows of.
    search = search.model_copy(update={"first_call": call, "notice": notice})
    return replace(request, search=search, tools=tools, options=options, max_calls=max_calls)


def _tool_beside(options: Options) -> OfferedTool:
    """A function of the caller's own keeps its name."""
    tool = OfferedTool(id=FILE_SEARCH, **FUNCTION)
    is_taken = any(function.get("name") == tool.name for function in options.tools)
    return tool.model_copy(update={"name": f"hosted_{tool.name}", "served_as": tool.name}) if is_taken else tool


def _rules_out(request: TurnRequest, tool: OfferedTool) -> bool:
    """Whether a caller that offered the tool has also said that it is not to be called now."""
    choice = request.options.tool_choice
    names_another = isinstance(choice, NamedTool) and choice.name != tool.name
    return names_another or request.max_calls == 0 or not request.options.may_call(tool.name)
