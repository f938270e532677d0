"""Has attached files read, at their upload or when a turn first needs them, and refuses those that cannot be."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from minutebook_events.chat.client_merge import MergeMessages
from minutebook_events.chat.commands import ChatCommand, MessageDraft, ParentPlace
from minutebook_events.chat.extractions import Extraction, NoteExtraction, file_key, files_in
from minutebook_events.chat.omissions import remaining_parts
from minutebook_events.chat.state import Chat
from minutebook_events.documents import Document, Unread, UnreadableFile
from minutebook_events.envelope import Actor
from minutebook_events.erasing.resends import is_erased_file
from minutebook_events.errors import Refusal
from minutebook_events.file_kinds import kind_of
from minutebook_events.parts import STORED, File, Part, ToolResult
from minutebook_formats.upstream.estimate import most_tokens_in
from minutebook_formats.upstream.target import target_of
from minutebook_gateway.core.chats.access import ChatAccess
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_log import Log
from minutebook_log.record.file_text import as_plain_text, opened
from minutebook_log.record.files import StoredFile
from minutebook_log.rpc.extraction import extract
from minutebook_runtime.concurrency import cancel_tasks, in_thread_if_large
from minutebook_settings import Settings, UpstreamModel

_SHELL = "shell"
_MOST_NEW_FILES, _AT_ONCE = 500, 4
_NO_BYTES = Unread(
    reason="unknown_kind", detail="its content is not base64. This server fetches no file from an address"
)


class Reading(NamedTuple):
    """What was found in a file, before any of it is stored. A text file has no `document`."""

    extraction: Extraction
    document: Document | None = None


@dataclass(frozen=True)
class TurnFiles:
    """The files of a turn's prompt, the commands that note those just read, and the models that can take them all."""

    files: Mapping[str, tuple[File, Extraction]]
    commands: Sequence[NoteExtraction]
    models: Sequence[str]


class FileReader:
    def __init__(self, log: Log, chats: ChatAccess, settings: Settings) -> None:
        self._log, self._chats, self.settings = log, chats, settings

    async def read_upload(
        self, actor: Actor, name: str, file: StoredFile, model: str | None, tool_ids: Collection[str] = ()
    ) -> Reading:
        """Refuses a file that we cannot read, unless it is sound and that model or the shell may be able to."""
        reading = await self.read_bytes(actor, name, file)
        has_other_readers = _SHELL in tool_ids or (model is not None and self._reads_files(model))
        if (why := reading.extraction.unread) and (why.is_final or not has_other_readers):
            raise UnreadableFile(name, why)
        return reading

    def warnings_on(self, reading: Reading | None, model: str | None) -> Sequence[str]:
        """What that model will miss of an upload that was accepted. A picture has no `reading`."""
        if reading is None:
            return [] if model is None or "images" in self._reads(model) else ["This model cannot see pictures."]
        is_given_whole = reading.extraction.is_pdf and model is not None and self._reads_files(model)
        return reading.document.gaps if reading.document and not is_given_whole else []

    async def read_bytes(self, actor: Actor, name: str | None, file: StoredFile) -> Reading:
        kind = await in_thread_if_large(len(file.data), kind_of, name, file.media_type, file.data)
        if kind == "text" and (plain := await in_thread_if_large(len(file.data), as_plain_text, file)):
            return Reading((await reading_of(plain)).extraction)
        try:
            wait = self.settings.gateway.worker_wait
            return await reading_of(
                await extract(self._log.bus, name, file, owner=actor.id, max_wait=wait), kind == "pdf"
            )
        except UnreadableFile as error:
            return Reading(Extraction(unread=error.why, is_pdf=kind == "pdf"))

    async def read(self, actor: Actor, asked: TurnRequest, models: Sequence[str]) -> TurnFiles:
        """Refuses a file of the question that the first model cannot take, and drops the fallbacks that cannot."""
        is_resent = asked.history is not None
        chat = None if is_resent and not _has_files(asked) else await self._chat(actor, asked)
        if not (files := _files(asked, None if is_resent else chat)):
            return TurnFiles({}, (), models)
        keyed = await in_thread_if_large(sum(len(file.url) for file, _ in files), _by_key, files)
        if chat and chat.fingerprints:  # Its text must not be stored again.
            keyed = await asyncio.to_thread(
                lambda: {k: it for k, it in keyed.items() if not is_erased_file(it[0], chat)}
            )
        known = dict(chat.extractions if chat else {})
        known |= {each.file: each.extraction for each in asked.leading_commands if isinstance(each, NoteExtraction)}
        needs_all = bool(self.settings.guardrails) or not all(map(self._reads_files, models))
        unknown = {key: file for key, (file, _) in keyed.items() if key not in known}
        commands = await self._read_all(actor, asked.chat_id, unknown, needs_all=needs_all)
        known |= {each.file: each.extraction for each in commands}
        if _SHELL not in (*asked.tool_ids, *(tool.id for tool in asked.tools)):
            for key, (file, is_asked_about) in keyed.items():
                if is_asked_about and key in known and (why := known[key].unread):
                    if why.is_final or not self._reads_files(models[0]):
                        raise UnreadableFile(file.name, why)
                    models = list(filter(self._reads_files, models))
        read = {key: (file, known[key]) for key, (file, _) in keyed.items() if key in known}
        return TurnFiles(read, commands, models)

    async def without_texts(self, actor: Actor, asked: TurnRequest, model: str) -> tuple[Sequence[MessageDraft], int]:
        """For counting a prompt: its drafts without the files that would become text, and an estimate for those."""
        read = await self.read(actor, asked, [model])
        texts = {file.url: each.tokens for file, each in read.files.values()}
        tokens = sum(texts.get(file.url, 0) for draft in asked.drafts for file in files_in(draft.parts))
        return [replace(draft, parts=_without(draft.parts, texts)) for draft in asked.drafts], tokens

    async def with_texts_stored(self, chat_id: str, commands: Iterable[ChatCommand]) -> list[ChatCommand]:
        """This is left until a turn has been admitted, so that a refused one stores nothing."""
        subject = self._log.chats.subject(chat_id)
        return [
            NoteExtraction(each.file, await self.stored(subject, each)) if isinstance(each, NoteExtraction) else each
            for each in commands
        ]

    async def stored(self, subject: str, read: Reading | NoteExtraction) -> Extraction:
        url = read.document and await self._log.files.put_document(subject, read.document)
        return read.extraction.model_copy(update={"text_url": url})

    async def _chat(self, actor: Actor, asked: TurnRequest) -> Chat | None:
        may_exist = isinstance(asked.chat, str) or _has_files(asked)
        return await self._chats.load_or_none(asked.chat_id, actor) if may_exist else None

    async def _read_all(
        self, actor: Actor, chat_id: str, files: dict[str, File], *, needs_all: bool
    ) -> list[NoteExtraction]:
        async def note(key: str, part: File) -> NoteExtraction | None:
            async with turns:
                if (file := await opened(self._log.files, chat_id, part.url)) is None:
                    is_noted = needs_all and not part.url.startswith(STORED)
                    return NoteExtraction(key, Extraction(unread=_NO_BYTES)) if is_noted else None
                if not needs_all and _is_left_to_the_model(part.name, file):
                    return None
                return NoteExtraction(key, *await self.read_bytes(actor, part.name, file))

        if len(files) > _MOST_NEW_FILES:
            raise Refusal("request_too_large", f"A request can bring {_MOST_NEW_FILES} new files at most.")
        turns = asyncio.Semaphore(_AT_ONCE)
        tasks = [asyncio.create_task(note(*each)) for each in files.items()]
        try:
            return list(filter(None, await asyncio.gather(*tasks)))
        finally:
            await cancel_tasks(*tasks)

    def _reads_files(self, name: str) -> bool:
        return "files" in self._reads(name)

    def _reads(self, name: str) -> Collection[str]:
        model = self.settings.models[name]
        return target_of(name, model).reads if isinstance(model, UpstreamModel) else ()


async def reading_of(document: Document, is_pdf: bool = False) -> Reading:
    size = sum(len(section.text) for section in document.sections)
    tokens = await in_thread_if_large(size, lambda: most_tokens_in(document.text))
    return Reading(Extraction(tokens=tokens, is_pdf=is_pdf), document)


def _is_left_to_the_model(name: str | None, file: StoredFile) -> bool:
    """Whether a model that reads files has no use for our reading. An encrypted PDF is tried, as it may be locked."""
    kind = kind_of(name, file.media_type, file.data)
    return kind in ("mislabelled", "unknown") or (kind == "pdf" and b"/Encrypt" not in file.data)


def _without(parts: Sequence[Part], urls: Collection[str]) -> tuple[Part, ...]:
    return tuple(
        part.model_copy(update={"content": _without(part.content, urls)}) if isinstance(part, ToolResult) else part
        for part in parts
        if not (isinstance(part, File) and part.url in urls)
    )


def _has_files(asked: TurnRequest) -> bool:
    return any(True for draft in asked.drafts if draft.has_attachments for _ in files_in(draft.parts))


def _files(asked: TurnRequest, chat: Chat | None) -> list[tuple[File, bool]]:
    """Each with whether the user is asking about it now. A file from a tool or an earlier turn stops nothing."""
    return [
        (file, is_asked_about and file in parts)
        for parts, is_asked_about in _messages(asked, chat)
        for file in files_in(parts)
    ]


def _messages(asked: TurnRequest, chat: Chat | None) -> Iterator[tuple[Sequence[Part], bool]]:
    merged = (copy for each in asked.leading_commands if isinstance(each, MergeMessages) for copy in each.copies)
    added = {copy.id: copy for copy in merged if not (chat and copy.id in chat.messages)}
    last = chat and (chat.head if isinstance(asked.parent, ParentPlace) else asked.parent)
    for _ in added:
        last = added[last].parent_id if last in added else last
    for message in chat.path(last) if chat and last in chat.messages else ():
        if not message.reply and any(files_in(message.parts)):
            is_the_question = message.id == last and not (asked.drafts or added)
            yield list(remaining_parts(message).values()), is_the_question and message.role == "user"
    yield from ((each.parts or (), each.role == "user") for each in added.values())
    yield from ((each.parts, each.role == "user") for each in asked.drafts if each.has_attachments)


def _by_key(files: list[tuple[File, bool]]) -> dict[str, tuple[File, bool]]:
    return {file_key(file): (file, is_asked_about) for file, is_asked_about in sorted(files, key=lambda each: each[1])}
