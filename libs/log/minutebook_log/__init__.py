"""The log on NATS JetStream: append, read, follow, claim."""

from minutebook_log.log import Log

__all__ = ["Log"]
