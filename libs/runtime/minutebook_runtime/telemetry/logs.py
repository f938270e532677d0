"""A service's log: one entry a line, with the ids of the request that it belongs to."""

import linecache
import logging
import os
import sys
import threading
import time
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json

from minutebook_events.json_text import repair_surrogates
from minutebook_runtime.concurrency import describe_without_message
from minutebook_runtime.telemetry import tracing
from minutebook_runtime.telemetry.request_origin import REQUEST_ORIGIN, RequestOrigin
from minutebook_settings.monitoring import MonitoringSettings

logger = logging.getLogger(__name__)

_lines: "LineFormatter | None" = None


def start_logging(role: str, settings: MonitoringSettings) -> None:
    global _lines
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_lines := LineFormatter(role, as_json=as_json))
    handler.addFilter(lambda record: _is_ours(record) or record.levelno >= logging.WARNING)
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler])
    # Python's own reports of these would quote their messages.
    logging.raiseExceptions = False
    warnings.showwarning = lambda _, kind, file, line, *__: logger.warning("%s at %s:%d", kind.__name__, file, line)
    threading.excepthook = sys.unraisablehook = _on_stray_error


def log_fields(level: int, message: str, fields: dict[str, Any]) -> None:
    """Logs a line with fields. This runs for every request, so it bypasses `logging`, whose records cost more."""
    if _lines and logger.isEnabledFor(level):
        with suppress(OSError):
            sys.stderr.write(f"{_lines.line(logging.getLevelName(level), message, fields)}\n")


class LineFormatter(logging.Formatter):
    def __init__(self, role: str, *, as_json: bool) -> None:
        self._role, self._pid, self._as_json = role, os.getpid(), as_json

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage() if _is_ours(record) else _without_values(record)
        if record.exc_info and (error := record.exc_info[1]):
            message = f"{message} {describe_without_message(error)}"
        return self.line(record.levelname, repair_surrogates(message), {})

    def line(self, level: str, message: str, fields: dict[str, Any]) -> str:
        if self._as_json:
            head = {"time": datetime.now(UTC), "level": level, "role": self._role, "pid": self._pid, "message": message}
            return to_json(head | fields | _ids()).decode()
        first, *stack = message.rstrip().split("\n")
        pairs = "".join(f" {name}={value}" for name, value in (fields | _ids()).items())
        head_line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {self._role}[{self._pid}] {level} {first}{pairs}"
        return "\n".join([head_line, *stack])


def _is_ours(record: logging.LogRecord) -> bool:
    return record.name.startswith("minutebook") and not record.name.startswith("minutebook_plugin")


def _without_values(record: logging.LogRecord) -> str:
    """Returns a library's message without its arguments, and only if it is a literal, since it may quote a request."""
    wording = str(record.msg).strip().partition("\n")[0]
    is_fixed = wording in "".join(linecache.getlines(record.pathname))
    return f"{record.name}: {wording if is_fixed else 'a message is withheld'} ({record.filename}:{record.lineno})"


def _ids() -> dict[str, str]:
    origin = REQUEST_ORIGIN.get()
    ids = {name: id for name in RequestOrigin.__slots__ if (id := getattr(origin, name))} if origin else {}
    return ids | {"trace_id": parent.split("-")[1]} if (parent := tracing.traceparent()) else ids


def _on_stray_error(report: Any) -> None:
    if not isinstance(report.exc_value, SystemExit | None):
        logger.error("Nothing caught %s", describe_without_message(report.exc_value))
