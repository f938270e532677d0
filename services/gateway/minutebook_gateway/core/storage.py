"""Refuses new work when storage runs low, while there is still room to finish running work."""

import shutil
from contextlib import suppress

from minutebook_log import Log
from minutebook_log.nats.bus import storage_full
from minutebook_settings import Settings

_MIB = 2**20


class StorageGuard:
    def __init__(self, log: Log, settings: Settings) -> None:
        self._log, self._settings = log, settings
        self._shortage: str | None = None

    async def measure(self) -> None:
        self._shortage = self._disk_shortage() or await self._record_shortage()

    def check(self) -> None:
        if self._shortage:
            raise storage_full(self._shortage)
        if refusal := self._log.record.refusal:
            raise refusal

    @property
    def damage(self) -> str | None:
        """Set while the log is damaged, and is read from its mirror."""
        return str(refusal) if (refusal := self._log.record.refusal) else None

    def _disk_shortage(self) -> str | None:
        floor = self._settings.gateway.min_free_disk_mb
        with suppress(OSError):  # No data folder: NATS is elsewhere, and refuses for itself.
            if shutil.disk_usage(self._settings.data).free < floor * _MIB:
                return f"the disk has under {floor} MiB free"
        return None

    async def _record_shortage(self) -> str | None:
        # Not the stream's own max_bytes: lowering that would make NATS delete the oldest entries.
        limit = self._settings.nats.max_record_mb
        if limit and await self._log.record.size() >= limit * _MIB:
            return f"the record has reached its limit of {limit} MiB"
        return None
