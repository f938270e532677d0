"""Text in and text out, round the engine's process, which knows only token ids."""

from minutebook_worker.engines.local.engine import LocalEngine

__all__ = ["LocalEngine"]
