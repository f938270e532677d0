"""What each running service says about itself."""

from typing import Literal

from minutebook_events.base import Value


class Presence(Value):
    """A worker process has one for each model that it serves."""

    id: str
    role: Literal["gateway", "worker", "projector"]
    host: str
    pid: int
    state: Literal["starting", "ready", "draining", "gone"] = "starting"
    fault: str | None = None
    model: str | None = None
    device: str | None = None
    context_length: int | None = None
    slots: int = 0
    running: int = 0
