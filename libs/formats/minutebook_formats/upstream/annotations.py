"""A model's own citations, in the shapes of Chat Completions and of Responses."""

from typing import Any

from minutebook_events.json_text import repair_surrogates
from minutebook_events.parts import Citation
from minutebook_events.progress import CitationAdded

MOST_CITATIONS = 1000


class CitationReader:
    """Some servers send the whole list again with each chunk."""

    def __init__(self) -> None:
        self._seen: set[Citation] = set()

    def feed(self, annotations: Any) -> list[CitationAdded]:
        added = []
        for citation in map(_citation, annotations if isinstance(annotations, list) else ()):
            if citation and citation not in self._seen and len(self._seen) < MOST_CITATIONS:
                self._seen.add(citation)
                added.append(CitationAdded(citation=citation))
        return added


def _citation(annotation: Any) -> Citation | None:
    """None for one that gives the user nothing to open, such as a bare file path."""
    if not isinstance(annotation, dict) or not isinstance(kind := annotation.get("type"), str):
        return None
    fields = annotation[kind] if isinstance(annotation.get(kind), dict) else annotation
    start, end = _place(fields.get("start_index")), _place(fields.get("index", fields.get("end_index")))
    if kind == "url_citation" and (url := _text(fields.get("url"))):
        return Citation(title=_text(fields.get("title")) or url, url=url, start=start, end=end)
    if kind in ("file_citation", "container_file_citation") and (name := _text(fields.get("filename"))):
        return Citation(title=name, filename=name, file_id=_text(fields.get("file_id")), start=start, end=end)
    return None


def _text(value: Any) -> str | None:
    return repair_surrogates(value) if isinstance(value, str) else None


def _place(value: Any) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 2**31 else None
