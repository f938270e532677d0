"""Writes a backup into an empty NATS. The projector then fills Postgres from that."""

import re
from pathlib import Path
from typing import BinaryIO

from minutebook_events.errors import Refusal
from minutebook_integrity.admin_keys import files_that_accept
from minutebook_integrity.backup import ADMIN_HASHES, SIGNING_KEY, BackupContents
from minutebook_integrity.backup_file import read_frames
from minutebook_integrity.private_files import new_private_file
from minutebook_integrity.signing import SigningKeyFile
from minutebook_integrity.stream_rewriter import StreamRewriter
from minutebook_log.nats.bus import Bus
from minutebook_log.nats.layout import prepare
from minutebook_log.nats.messages import StoredMessage
from minutebook_log.nats.object_store import ObjectStore
from minutebook_log.nats.raw_reader import RawReader
from minutebook_runtime.progress import ProgressCallback
from minutebook_settings import Settings

_STREAMS = ("seals", "keys", "record")


async def restore_log(bus: Bus, settings: Settings, file: BinaryIO, progress: ProgressCallback) -> BackupContents:
    """Restores the log.

    The record is opened to writers last, so an interrupted restore never passes for a whole log.
    """
    for name in _STREAMS:
        if await RawReader.of(bus, name).end():
            raise Refusal("conflict", "NATS already holds a log, or part of one. Restore into an empty NATS.")
    await prepare(bus, settings.nats, update=False)
    rewriters = {name: StreamRewriter(bus, settings.nats, name) for name in _STREAMS}
    for rewriter in rewriters.values():
        await rewriter.empty()
    contents, size = BackupContents(), file.seek(0, 2)
    for frame in read_frames(file):
        if frame.section in rewriters:
            await rewriters[frame.section].add(StoredMessage(frame.name, frame.sequence, frame.after, frame.data))
        elif frame.section == "object":
            await ObjectStore(bus).put(frame.name, frame.data)
        contents.count(frame)
        progress(file.tell(), size)
    for rewriter in rewriters.values():
        await rewriter.finish()
    return contents


def secret_files(settings: Settings, file: BinaryIO) -> dict[Path, bytes]:
    """Returns the backup's key files by destination.

    Refuses if another signing key is there, outside the data folder.
    """
    files = dict[Path, bytes]()
    for frame in read_frames(file):
        if frame.section == "file" and frame.name == ADMIN_HASHES:
            files |= files_that_accept(settings.data, frame.data.decode().split())
        elif frame.section == "file" and re.fullmatch(r"[^/\0]+\.key", frame.name):
            path = SigningKeyFile(settings).path if frame.name == SIGNING_KEY else settings.data / frame.name
            if not path.is_relative_to(settings.data) and path.exists() and path.read_bytes() != frame.data:
                raise Refusal("conflict", f"{path} holds another signing key than the backup does. Move it away.")
            files[path] = frame.data
    return files


def restore_files(files: dict[Path, bytes]) -> None:
    for path, data in files.items():
        if not (path.exists() and path.read_bytes() == data):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with new_private_file(path, replace=True) as target:
                target.write(data)
