"""`minutebook backup` and `minutebook restore`."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import uvloop

from minutebook_cli.commands.flags import Config, Data, Json
from minutebook_cli.direct.progress import show_progress
from minutebook_cli.direct.stores import run_with_stores
from minutebook_cli.errors import CommandError
from minutebook_cli.servers.nats import NatsServer
from minutebook_cli.stack.lock import locked
from minutebook_cli.stack.signals import interrupt, on_stop_signal
from minutebook_cli.terminal import note, pluralise, print_result
from minutebook_events.errors import Refusal
from minutebook_integrity import backup as backing_up
from minutebook_integrity.admin_keys import ADMIN_KEY, EARLIER_KEYS
from minutebook_integrity.backup import ADMIN_HASHES, BackupContents
from minutebook_integrity.backup_file import require_complete
from minutebook_integrity.mirror import Mirror
from minutebook_integrity.restore import restore_files, restore_log, secret_files
from minutebook_log.nats.bus import Bus
from minutebook_settings import NatsSettings, Settings, load
from minutebook_views.database import Database

_DRAFT = "restoring"
_HARMLESS = {"lock", "lost+found"}


def backup(file: Path, /, *, as_json: Json = False, config: Config = None, data: Data = None) -> None:
    """Copy a stack's record, keys and files into one file.

    Args:
        file: Where to write it. A file that is there is replaced once the new one is whole.
    """
    if not file.parent.is_dir() or (file.exists() and not file.is_file()):
        raise CommandError(f"Cannot write {file}. Name a plain file, in a folder that exists.")
    settings = load(config=config, data=data)
    contents = run_with_stores(settings, lambda stores, tell: backing_up.backup(stores, file, tell), "Backing up")
    _show(contents, f"Wrote {_summary(contents)} to {file}. It holds every chat: guard it.", as_json)


def restore(file: Path, /, *, as_json: Json = False, config: Config = None, data: Data = None) -> None:
    """Bring a backup back, into an empty data folder with no stack running.

    Args:
        file: What `minutebook backup` wrote.
    """
    on_stop_signal(interrupt)
    settings = load(join=False, config=config, data=data)
    _require_empty(settings, file)
    try:
        with file.open("rb") as source:
            require_complete(source)
            contents = _restore(settings, source)
    except Refusal as refusal:
        raise CommandError(f"Cannot restore {file}. {refusal}") from None
    _show(contents, f"Restored {_summary(contents)}. Start the stack, which makes the views again.", as_json)


def _require_empty(settings: Settings, file: Path) -> None:
    """Refuses a data folder that holds anything but the config file, the backup, or an interrupted restore's files."""
    own = {path.resolve() for path in (file, settings.config) if path}
    found = {path.name for path in settings.data.glob("*") if path.resolve() not in own} - _HARMLESS
    if _DRAFT in found:
        found = {name for name in found - {_DRAFT, EARLIER_KEYS} if not name.endswith((".key", ".partial"))}
    if found:
        raise CommandError(f"{settings.data} is not empty: it holds {min(found)}. Restore into an empty folder.")


def _restore(settings: Settings, source: BinaryIO) -> BackupContents:
    secrets = secret_files(settings, source)
    uvloop.run(_require_empty_database(settings))
    with locked(settings.data), _nats(settings) as nats:
        contents = uvloop.run(_restore_log(settings.model_copy(update={"nats": nats}), source))
        restore_files(secrets)
    if ADMIN_HASHES in contents.files:
        contents.notes.append(f"A new admin key is in {settings.data / ADMIN_KEY}. The old one is accepted beside it.")
    return contents


async def _require_empty_database(settings: Settings) -> None:
    if settings.postgres.url:
        async with Database.open(settings.postgres.url) as database:
            if (await Mirror(database).position())[0]:
                raise Refusal("conflict", "The database that postgres.url names holds views. Name an empty one.")


async def _restore_log(settings: Settings, source: BinaryIO) -> BackupContents:
    async with Bus.open(settings.nats, max_wait=30) as bus:
        with show_progress("Restoring") as progress:
            return await restore_log(bus, settings, source, progress)


@contextmanager
def _nats(settings: Settings) -> Iterator[NatsSettings]:
    """Runs NATS for the restore. The embedded server's folder is renamed into place only when it is complete."""
    if settings.nats.url:
        yield settings.nats
        return
    shutil.rmtree(draft := settings.data / _DRAFT, ignore_errors=True)
    server = NatsServer(draft, settings.nats.model_copy(update={"replicas": 1}))
    process = server.spawn()
    try:
        while not server.answers():
            if process.poll() is not None:
                raise CommandError(f"NATS did not start: {server.failure()}")
            time.sleep(0.02)
        yield server.settings
    finally:
        process.send_signal(server.stop_signal)
        process.wait()
    draft.rename(settings.data / "nats")


def _summary(contents: BackupContents) -> str:
    entries = pluralise(contents.entries, "entry", "entries")
    return f"{entries}, {pluralise(contents.seals, 'seal')} and {pluralise(contents.objects, 'file')}"


def _show(contents: BackupContents, summary: str, as_json: bool) -> None:
    print_result(contents, summary, as_json=as_json)
    for remark in () if as_json else contents.notes:
        note(remark)
