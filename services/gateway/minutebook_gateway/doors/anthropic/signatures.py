"""The `signature` of a thinking block that no Messages upstream has signed. It proves nothing, and is never checked."""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from hashlib import sha256

_PREFIX = "omitted."


def placeholder_for(message_id: str) -> str:
    """Clients require a signature."""
    return sha256(message_id.encode()).hexdigest()


def is_ours(signature: str) -> bool:
    """Anthropic would refuse such a signature."""
    return not signature or signature.startswith(_PREFIX) or bool(re.fullmatch("[0-9a-f]{64}", signature))


def signature_for(reasoning: str) -> str:
    """Returns the signature for a block whose text is omitted: the model still needs that text in the next round."""
    return _PREFIX + b64encode(reasoning.encode()).decode()


def reasoning_in(signature: str) -> str:
    if signature.startswith(_PREFIX):
        with suppress(ValueError):
            return b64decode(signature.removeprefix(_PREFIX)).decode()
    return ""
