"""Runs completions on any OpenAI-compatible server."""

from minutebook_worker.engines.upstream.engine import UpstreamEngine

__all__ = ["UpstreamEngine"]
