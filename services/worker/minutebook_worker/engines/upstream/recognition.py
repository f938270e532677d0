"""Finds out whose server a model is on, and what it can do."""

from minutebook_formats.upstream.target import Target, target_of
from minutebook_settings import UpstreamModel
from minutebook_worker.engines.upstream.credentials.base import Credentials


class TargetFinder:
    def __init__(self, name: str, model: UpstreamModel) -> None:
        self.target = target_of(name, model)
        """The best that is known so far."""

    async def find(self, credentials: Credentials) -> Target:
        """Called at the start, and before each completion."""
        return self.target
