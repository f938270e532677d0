"""The request on whose behalf the current task works. Jobs carry it from process to process."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(slots=True)
class RequestOrigin:
    request_id: str | None = None
    chat_id: str | None = None
    reply_id: str | None = None
    step_id: str | None = None


REQUEST_ORIGIN = ContextVar[RequestOrigin | None]("origin", default=None)
