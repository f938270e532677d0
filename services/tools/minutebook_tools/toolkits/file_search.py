"""The search of a reply's collections, files and long attachments. What it finds goes on the record as citations."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

from minutebook_events.attachment_search import best_chunks
from minutebook_events.base import JsonObject
from minutebook_events.chat.extractions import file_key, files_in
from minutebook_events.chat.found_passages import first_number_of, first_search_of
from minutebook_events.collections.search import MOST_PASSAGES, Passage, Search
from minutebook_events.documents import Section
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal, not_found
from minutebook_events.file_search import FILE_SEARCH, FUNCTION, FileSearch
from minutebook_events.json_values import without_nulls
from minutebook_events.parts import Citation, File, PassageSource
from minutebook_events.tool_progress import PartShown, ToolProgressed
from minutebook_formats.upstream.estimate import most_tokens_in
from minutebook_log import Log
from minutebook_log.record.file_text import document_of
from minutebook_log.record.reply_start import start_of
from minutebook_log.rpc.file_search import search_files
from minutebook_tools.base import RunningCall, ServerTool, ToolError, Toolkit, ToolOutput
from minutebook_tools.toolkits.common import text_output

_USUAL_LIMIT, _USUAL_FOR_AN_ATTACHMENT = 8, 32
_LONGEST_QUERY = 10_000
_TOKENS_OF_A_LABEL = 16
_TIMEOUT = 120


def file_search_toolkit(log: Log) -> Toolkit:
    async def run(arguments: JsonObject, running: RunningCall) -> ToolOutput:
        try:
            return await _SearchCall(log, running, arguments["query"].strip()[:_LONGEST_QUERY]).run()
        except Refusal as refusal:
            raise ToolError(refusal.problem.message) from None

    tool = ServerTool(**FUNCTION, run=run, repeatable=True, timeout=_TIMEOUT)
    return Toolkit(FILE_SEARCH, "builtin", "File search", tool.description, (tool,), is_listed=False)


class _SearchCall:
    def __init__(self, log: Log, running: RunningCall, query: str) -> None:
        self._log, self._running, self._query = log, running, query
        self._message = running.chat.messages[running.reply_id]
        self._sources = running.chat.reply(running.reply_id).agenda.search or FileSearch()
        self._notes: list[str] = []

    async def run(self) -> ToolOutput:
        running, sources = self._running, self._sources
        running.emit(ToolProgressed(text="Searching the files", icon="search"))
        first = first_search_of(self._message)
        is_first = first is not None and first.id == running.step_id
        whole = [page for id in sources.whole_file_ids if is_first for page in await self._pages(id)]
        rankings = await asyncio.gather(
            self._search(collection_ids=sources.collection_ids),
            self._search(file_ids=sources.file_ids if is_first else sources.file_ids + sources.whole_file_ids),
            *map(self._search_attachment, self._attachments()),
        )
        # Scores from different kinds of source cannot be compared, so they take turns.
        in_turn = filter(None, chain.from_iterable(zip_longest(*rankings)))
        found = [*whole, *_as_many_as_fit(in_turn, sources, sum(map(_tokens_of, whole)))]
        for number, each in enumerate(found, first_number_of(self._message, running.step_id)):
            passage = each.passage and each.passage.model_copy(update={"number": number})
            running.emit(PartShown(part=each.model_copy(update={"passage": passage})))
        result = f"Passages found: {len(found)}. They are shown only to the reply that searched for them."
        return text_output(result if found else "Nothing was found.", notes=list(dict.fromkeys(self._notes)))

    async def _search(self, collection_ids: tuple[str, ...] = (), file_ids: tuple[str, ...] = ()) -> list[Citation]:
        if not (self._query and (collection_ids or file_ids)):
            return []
        running, sources = self._running, self._sources
        person = running.chat.reply(running.reply_id).person
        asker = Actor(kind="account", id=running.owner, key_id=await self._key_id(), person=person)
        search = Search(
            query=self._query,
            collection_ids=collection_ids,
            file_ids=file_ids,
            limit=sources.limit or _USUAL_LIMIT,
            filter=sources.filter,
            by=sources.by,
            rerank=sources.rerank,
        )
        result = await search_files(self._log.bus, asker, search)
        self._notes += result.notes
        return [_of_a_kept_file(each) for each in result.passages if each.score >= sources.least_score]

    async def _key_id(self) -> str | None:
        """The key that started the reply, whose budget pays for the search too."""
        log, running = self._log, self._running
        found = await start_of(log.record, log.chats.subject(running.chat_id), running.reply_id)
        return found[1].envelope.actor.key_id if found else None

    async def _pages(self, file_id: str) -> list[Citation]:
        """The gateway has just checked that the chat's owner may read the file."""
        if (file := (await self._log.kept_files.load(file_id)).state) is None or file.deleted_at:
            raise not_found("file", file_id)
        document = await self._log.files.get_document(self._log.kept_files.subject(file_id), file.latest.text_url or "")
        source = {"file_id": file.id, "version": file.latest.number, "score": 1}
        return [
            _citation(file.name, section.text, **_place_of(section), span=(index, 0, len(section.text)), **source)
            for index, section in enumerate(document.sections)
            if section.text.strip()
        ]

    def _attachments(self) -> Iterable[File]:
        parts = (part for message in reversed(self._running.chat.messages.values()) for part in message.parts)
        files = {file_key(file): file for file in files_in(parts)} if self._sources.attachments else {}
        if lost := [name for key, name in self._sources.attachments.items() if key not in files]:
            raise ToolError(f"The attachment {lost[0]!r} is no longer there.")
        return [files[key] for key in self._sources.attachments]

    async def _search_attachment(self, file: File) -> list[Citation]:
        if (document := await document_of(self._log.files, self._running.chat, file)) is None:
            raise ToolError(f"The text of {file.name or 'an attachment'!r} is no longer there.")
        source = {"attachment": file_key(file), **dict(file.copy_of or {})}
        self._notes += document.gaps
        return [
            _citation(
                file.name or "file", chunk.text, **_place_of(document.sections[chunk.section]), score=score, **source
            )
            for chunk, score in await asyncio.to_thread(
                best_chunks, document, self._query, self._sources.limit or _USUAL_FOR_AN_ATTACHMENT
            )
        ]


def _as_many_as_fit(ranked: Iterable[Citation], sources: FileSearch, used: int) -> Iterator[Citation]:
    """The best is given even if it alone is too long."""
    room = sources.tokens - used
    for count, each in enumerate(ranked):
        room -= _tokens_of(each)
        if count == (sources.limit or MOST_PASSAGES) or (count and room < 0):
            return
        yield each


def _tokens_of(found: Citation) -> int:
    return most_tokens_in(f"{found.title} {found.description}") + _TOKENS_OF_A_LABEL


def _of_a_kept_file(found: Passage) -> Citation:
    return _citation(
        found.name,
        found.text,
        span=(found.section, found.start, found.end),
        **found.model_dump(exclude={"name", "text"}),
    )


def _place_of(section: Section) -> JsonObject:
    return without_nulls(page=section.page or section.slide, place=section.place)


def _citation(name: str, text: str, /, **source: object) -> Citation:
    passage = PassageSource.model_validate(source | {"number": 0})
    return Citation(
        title=f"{name}, {passage.place}" if passage.place else name, filename=name, description=text, passage=passage
    )
