"""A job: a pointer to one step that some process should run."""

from typing import Literal

from pydantic import Field

from minutebook_events.base import Value


class Job(Value):
    kind: Literal["completion", "call", "check"] = "completion"
    model: str | None = Field(description="The model whose queue it is in, or None for the tools service's queue.")
    owner: str
    chat_id: str
    reply_id: str
    step_id: str
    doomed: bool = False
    has_fallback: bool = False
    prefer: str | None = None
    queued_at: float | None = None
    request_id: str | None = None
    trace: str | None = None
