"""Finds out whose server a model is on, and what it can do, by asking it."""

from minutebook_worker.engines.upstream.recognition.finder import TargetFinder

__all__ = ["TargetFinder"]
