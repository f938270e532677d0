"""What is done to the record as a whole. The gateway and the command line both call it."""

from minutebook_audit.custody import erasure_list, holds, retention  # noqa: F401
from minutebook_audit.custody import erasure_request as erasing  # noqa: F401
