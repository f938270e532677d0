"""A service's log: one entry a line, with the ids of the request that it belongs to."""

import linecache
import logging
import sys
import threading
import time
import warnings
from typing import Any

from pydantic_core import to_json

from minutebook_events.json_text import whole_characters
from minutebook_log.service import without_content
from minutebook_log.telemetry import tracing
from minutebook_log.telemetry.origin import ORIGIN, Origin
from minutebook_settings.monitoring import MonitoringSettings

logger = logging.getLogger(__name__)


def start_logging(role: str, settings: MonitoringSettings) -> None:
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(Lines(role, as_json=as_json))
    handler.addFilter(lambda record: _is_ours(record) or record.levelno >= logging.WARNING)
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler])
    # Python's own reports of these would quote their messages.
    logging.raiseExceptions = False
    warnings.showwarning = lambda _, kind, file, line, *__: logger.warning("%s at %s:%d", kind.__name__, file, line)
    threading.excepthook = sys.unraisablehook = _on_stray_error


def log_fields(logger: logging.Logger, level: int, message: str, fields: dict[str, Any]) -> None:
    """Does not look for its caller, since it runs for every request."""
    if logger.isEnabledFor(level):
        logger.handle(logger.makeRecord(logger.name, level, "", 0, message, (), None, extra={"fields": fields}))


class Lines(logging.Formatter):
    def __init__(self, role: str, *, as_json: bool) -> None:
        self._role, self._as_json = role, as_json

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage() if _is_ours(record) else _without_values(record)
        if record.exc_info and (error := record.exc_info[1]):
            message = f"{message} {without_content(error)}"
        fields = (getattr(record, "fields", {}) if _is_ours(record) else {}) | _ids()
        return self._json(record, message, fields) if self._as_json else self._text(record, message, fields)

    def _json(self, record: logging.LogRecord, message: str, fields: dict[str, Any]) -> str:
        at = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(record.created))}.{int(record.msecs):03}Z"
        head = {"time": at, "level": record.levelname, "role": self._role, "pid": record.process}
        return to_json(head | {"message": whole_characters(message)} | fields).decode()

    def _text(self, record: logging.LogRecord, message: str, fields: dict[str, Any]) -> str:
        at = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created))
        first, *stack = message.rstrip().split("\n")
        pairs = "".join(f" {name}={value}" for name, value in fields.items())
        return "\n".join([f"{at} {self._role}[{record.process}] {record.levelname} {first}{pairs}", *stack])


def _is_ours(record: logging.LogRecord) -> bool:
    return record.name.startswith("minutebook") and not record.name.startswith("minutebook_plugin")


def _without_values(record: logging.LogRecord) -> str:
    """A library may quote a request, so only wording that stands in its source is passed on, with no arguments."""
    wording = str(record.msg).strip().partition("\n")[0]
    is_fixed = wording in "".join(linecache.getlines(record.pathname))
    return f"{record.name}: {wording if is_fixed else 'a message is withheld'} ({record.filename}:{record.lineno})"


def _ids() -> dict[str, str]:
    origin = ORIGIN.get()
    ids = {name: id for name in Origin.__slots__ if (id := getattr(origin, name))} if origin else {}
    return ids | {"trace_id": parent.split("-")[1]} if (parent := tracing.traceparent()) else ids


def _on_stray_error(report: Any) -> None:
    if not isinstance(report.exc_value, SystemExit | None):
        logger.error("Nothing caught %s", without_content(report.exc_value))
