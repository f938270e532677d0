"""Writes a backup into an empty NATS. The projector then fills Postgres from that."""

import re
from pathlib import Path
from typing import BinaryIO

from minutebook_audit.integrity.admin_keys import files_that_accept
from minutebook_audit.integrity.archive import frames
from minutebook_audit.integrity.backup import ADMIN_HASHES, SIGNING_KEY, Contents
from minutebook_audit.integrity.files import new_private_file
from minutebook_audit.integrity.refill import Refill
from minutebook_audit.integrity.signing import Keyholder
from minutebook_audit.progress import Progress
from minutebook_events.errors import Refusal
from minutebook_log.bodies import Bodies
from minutebook_log.bus import Bus
from minutebook_log.layout import prepare
from minutebook_log.stream import Stored
from minutebook_log.survey import Survey
from minutebook_settings import Settings

_STREAMS = ("seals", "keys", "record")


async def restore_log(bus: Bus, settings: Settings, file: BinaryIO, progress: Progress) -> Contents:
    """The record is opened to writers last, so a restore that broke off is never taken for a whole log."""
    for name in _STREAMS:
        if await Survey.of(bus, name).end():
            raise Refusal("conflict", "NATS already holds a log, or part of one. Restore into an empty NATS.")
    await prepare(bus, settings.nats, update=False)
    refills = {name: Refill(bus, settings.nats, name) for name in _STREAMS}
    for refill in refills.values():
        await refill.empty()
    contents, size = Contents(), file.seek(0, 2)
    for frame in frames(file):
        if frame.section in refills:
            await refills[frame.section].add(Stored(frame.name, frame.sequence, frame.after, frame.data))
        elif frame.section == "object":
            await Bodies(bus).put(frame.name, frame.data)
        contents.count(frame)
        progress(file.tell(), size)
    for refill in refills.values():
        await refill.finish()
    return contents


def secret_files(settings: Settings, file: BinaryIO) -> dict[Path, bytes]:
    """Where each belongs. Refuses if another is there."""
    files = dict[Path, bytes]()
    for frame in frames(file):
        if frame.section == "file" and frame.name == ADMIN_HASHES:
            files |= files_that_accept(settings.data, frame.data.decode().split())
        elif frame.section == "file" and re.fullmatch(r"[^/\0]+\.key", frame.name):
            path = Keyholder(settings).path if frame.name == SIGNING_KEY else settings.data / frame.name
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
