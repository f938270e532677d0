"""Citations as annotations."""

from collections.abc import Sequence

from minutebook_events.base import JsonObject
from minutebook_events.json_values import without_nulls
from minutebook_events.parts import Citation


def source(citation: Citation) -> JsonObject | None:
    about = without_nulls(title=citation.title, description=citation.description)
    if citation.entity_id:
        return {"type": "entity", "id": citation.entity_id, "data": citation.data or {}, **about}
    if citation.url:
        return {"type": "url", "url": citation.url, **about}
    return {"type": "file", "filename": citation.filename, **about} if citation.filename else None


def annotate(contents: Sequence[JsonObject], citation: Citation) -> None:
    """Adds a citation to the text part in which its span ends, at that position."""
    index = citation.end
    for content in contents:
        if index is None or index <= len(content["text"]) or content is contents[-1]:
            if cited := source(citation):
                content["annotations"].append(without_nulls(type="annotation", source=cited, index=index))
            return
        index -= len(content["text"])
