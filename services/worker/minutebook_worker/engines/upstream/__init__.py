"""Runs completions on a vendor's server, or any other."""

from minutebook_worker.engines.upstream.engine import UpstreamEngine

__all__ = ["UpstreamEngine"]
