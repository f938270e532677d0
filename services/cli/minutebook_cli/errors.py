"""The error with which a command fails."""

FAILED = 1
MISCONFIGURED = 78
"""EX_CONFIG: running the command again is no use until the operator has acted."""
INTERRUPTED = 130

ERROR_FD_VARIABLE = "MINUTEBOOK_COMPLAINT_FD"
"""A child of `up` writes its fatal error to this descriptor, so that ten workers with one fault make one message."""


class CommandError(Exception):
    """The command could not do its job, and the message says why."""
