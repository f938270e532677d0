"""How a Messages block is kept in a part's opaque data. The Anthropic door and the upstream both follow this.

The opaque fields are those of the block that the part does not model. If they include `type`, they are the whole block,
and the part is only its wording for other models. Names that begin with `@` are our own notes, and are never sent.
"""

from minutebook_events.base import JsonObject

API = "messages"

TURN = "@turn"
"""On the first part of a system turn that stood among the messages: the turn's own fields."""
RESENT = "@resent"
"""On a thinking block that the client sent itself."""
OPENS = "@opens"
"""On an empty part: the fields with which the next block began."""


def without_marks(fields: JsonObject) -> JsonObject:
    return {name: value for name, value in fields.items() if not name.startswith("@")}
