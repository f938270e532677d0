"""How a command ends badly."""

FAILED = 1
MISCONFIGURED = 78
"""EX_CONFIG: running the command again is no use until the operator has acted."""
INTERRUPTED = 130


class CommandError(Exception):
    """The command could not do its job, and the message says why."""
