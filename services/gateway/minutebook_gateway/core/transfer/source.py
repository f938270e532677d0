"""The records of an upload: a JSON file's as they arrive, or those in a zip once all of it has."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import IO, NamedTuple

from minutebook_events.errors import Refusal
from minutebook_events.foreign_exports.conversation import UnreadableChat
from minutebook_events.foreign_exports.detect import READABLE, never_json
from minutebook_events.json_records import JsonRecord, JsonRecordSplitter
from minutebook_gateway.core.transfer.archive import ArchiveTooLarge, ZipExport
from minutebook_log.nats.bus import storage_full

LARGEST_RECORD, LARGEST_ZIP = 128 * 2**20, 32 * 2**30
_BATCH, _BATCH_BYTES = 32, 256 * 1024
_HEAD = 512


class SourceRecord(NamedTuple):
    """`file` is its file's name in a zip."""

    file: str | None
    record: JsonRecord


@dataclass(frozen=True)
class ImportSource:
    head: bytes
    items: AsyncIterator[SourceRecord]
    archive: ZipExport | None = None

    async def batches(self) -> AsyncIterator[list[SourceRecord]]:
        batch, size = list[SourceRecord](), 0
        async for item in self.items:
            batch.append(item)
            if (size := size + len(item.record.text)) >= _BATCH_BYTES or len(batch) >= _BATCH:
                yield batch
                batch, size = [], 0
        yield batch


@asynccontextmanager
async def open_source(upload: AsyncIterable[bytes], *, free_disk: int) -> AsyncIterator[ImportSource]:
    """Opens an upload.

    A zip has its index at the end, so it is spooled to a temporary file, as long as `free_disk` bytes stay free.
    """
    rest, start = aiter(upload), b""
    while len(start) < _HEAD and (chunk := await anext(rest, None)) is not None:
        start += chunk
    if not start:
        raise Refusal("invalid_request", "The file is empty.")
    if name := never_json(head := start[:_HEAD]):
        raise Refusal("invalid_request", f"The file holds no chat: it seems to be {name}. {READABLE}")
    if not head.startswith((b"PK\3\4", b"PK\5\6")):
        yield ImportSource(head, _items(None, _after(start, rest)))
        return
    with tempfile.TemporaryFile(buffering=0) as file:
        async for chunk in _after(start, rest):
            await asyncio.to_thread(_add, file, chunk, free_disk)
        try:
            archive = await asyncio.to_thread(ZipExport, file.fileno(), file.tell())
            yield ImportSource(b"", _items_of(archive), archive)
        except ArchiveTooLarge as error:
            raise Refusal("request_too_large", str(error)) from None


def _add(file: IO[bytes], chunk: bytes, free_disk: int) -> None:
    if file.tell() + len(chunk) > LARGEST_ZIP:
        raise Refusal("request_too_large", f"A zip can be {LARGEST_ZIP // 2**30} GiB at most.")
    if shutil.disk_usage(tempfile.gettempdir()).free < free_disk + len(chunk):
        raise storage_full("the gateway's temporary folder (TMPDIR) has no room for this zip")
    file.write(chunk)


async def _after(start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield start
    async for chunk in rest:
        yield chunk


async def _items(file: str | None, chunks: AsyncIterable[bytes]) -> AsyncIterator[SourceRecord]:
    splitter = JsonRecordSplitter(LARGEST_RECORD)
    async for chunk in chunks:
        for record in splitter.feed(chunk):
            yield SourceRecord(file, record)
    for record in splitter.end():
        yield SourceRecord(file, record)


async def _items_of(archive: ZipExport) -> AsyncIterator[SourceRecord]:
    for file in archive.exports:
        number = 0
        try:
            async for item in _items(file.filename, _read_in_thread(archive.chunks(file))):
                number = item.record.number
                yield item
        except UnreadableChat:
            yield SourceRecord(file.filename, JsonRecord(number + 1, fault="its file in the zip is damaged"))


async def _read_in_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while chunk := await asyncio.to_thread(next, chunks, b""):
        yield chunk
