"""A thinking block's `signature`, which clients send back untouched. It proves nothing, and is never checked."""

from base64 import b64decode, b64encode
from contextlib import suppress

_PREFIX = "omitted."


def signature_for(reasoning: str) -> str:
    """Returns the signature for a block whose text is omitted: the model still needs that text in the next round."""
    return _PREFIX + b64encode(reasoning.encode()).decode()


def reasoning_in(signature: str) -> str:
    if signature.startswith(_PREFIX):
        with suppress(ValueError):
            return b64decode(signature.removeprefix(_PREFIX)).decode()
    return ""
