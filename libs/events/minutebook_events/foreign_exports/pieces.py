"""What a reader finds in a message, and how that becomes parts that any model can be shown again."""

import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import groupby, pairwise
from typing import Any, NamedTuple, TypeAlias

from minutebook_events.base import JsonObject
from minutebook_events.foreign_exports.values import a_string
from minutebook_events.json_text import json_object_in
from minutebook_events.json_values import as_text
from minutebook_events.parts import Citation, Part, Reasoning, Text, ToolCall, ToolResult

NO_RESULT = "The export holds no result of this call."
_NOT_TEXT = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub", ".xls", ".xlsx", ".ppt", ".pptx")
_DATA_URL = re.compile(r"data:([^,]{0,200});base64,")


class ImportNote(NamedTuple):
    """Something that did not come in as it was. Notes are counted by `what`."""

    what: str
    example: str = ""


@dataclass(frozen=True)
class AttachedFile:
    """A file. Its `data` is in the record, or else one of its `keys` may begin the name of a file in the zip."""

    name: str
    keys: tuple[str, ...] = ()
    media_type: str = ""
    data: bytes | None = None


@dataclass(frozen=True)
class UnknownContent:
    """Content of a type that no reader knows."""

    type: str
    fields: Any


@dataclass(frozen=True)
class CallPiece:
    name: str
    arguments: Any = None
    id: str = ""


@dataclass(frozen=True)
class ResultPiece:
    """A tool's result.

    It answers the call with this id, or else the earliest unanswered call of this name, or the latest.
    """

    text: str
    name: str = ""
    id: str = ""
    is_error: bool = False


Piece: TypeAlias = Text | Reasoning | Citation | AttachedFile | UnknownContent | CallPiece | ResultPiece


def inline(name: str, url: str) -> AttachedFile | None:
    """The file in a `data:` URL."""
    try:
        match = _DATA_URL.match(url)
        return match and AttachedFile(name, media_type=match[1], data=b64decode(url[match.end() :]))
    except ValueError:
        return None


def extracted(name: str, text: str) -> AttachedFile:
    """Returns a text file for a document of which the product kept only the extracted text."""
    name = f"{name}.txt" if name.lower().endswith(_NOT_TEXT) else name
    return AttachedFile(name, media_type="text/plain; charset=utf-8", data=text.encode())


def unknown(fields: Any, type: Any) -> Iterator[Piece]:
    if isinstance(fields, dict) and (text := a_string(fields.get("text"))):
        yield Text(text=text)
    yield UnknownContent(a_string(type)[:100] or "untyped", fields)


def cited(sources: Iterable[JsonObject]) -> Iterator[Citation]:
    titles = {url: a_string(each.get("title"), url) for each in sources if (url := a_string(each.get("url")))}
    return (Citation(title=title, url=url) for url, title in titles.items())


def arrange_pieces(pieces: Iterable[Piece], seed: str) -> list[Part | AttachedFile | UnknownContent]:
    """Turns pieces into parts that servers accept: each call followed by its result, with valid names and arguments."""
    placed: list[Part | AttachedFile | UnknownContent] = []
    for index, each in enumerate(_with_answers(pieces)):
        placed += _exchange(each, f"{seed} {index}") if isinstance(each, _CallWithResults) else [each]
    return list(_joined(placed))


class _CallWithResults(NamedTuple):
    call: CallPiece
    answers: list[ResultPiece]


def _with_answers(pieces: Iterable[Piece]) -> list[Part | AttachedFile | UnknownContent | _CallWithResults]:
    placed: list[Part | AttachedFile | UnknownContent | _CallWithResults] = []
    by_id: dict[str, _CallWithResults] = {}
    by_name: dict[str, list[_CallWithResults]] = {}
    answered: dict[str, int] = {}

    def add(call: CallPiece) -> _CallWithResults:
        placed.append(exchange := _CallWithResults(replace(call, id="") if call.id in by_id else call, []))
        by_id[call.id] = exchange
        for name in {_family(call.name), ""}:
            by_name.setdefault(name, []).append(exchange)
        return exchange

    def asking(answer: ResultPiece) -> _CallWithResults | None:
        if answer.id and answer.id in by_id:
            return by_id[answer.id]
        name = _family(answer.name)
        calls, first = by_name.get(name, []), answered.get(name, 0)
        while first < len(calls) and calls[first].answers:
            first += 1
        answered[name] = first
        return calls[min(first, len(calls) - 1)] if calls else None

    for piece in pieces:
        if isinstance(piece, CallPiece):
            add(piece)
        elif not isinstance(piece, ResultPiece):
            placed.append(piece)
        elif exchange := asking(piece):
            exchange.answers.append(piece)
        elif piece.text:
            add(CallPiece(piece.name, id=piece.id)).answers.append(piece)
    return placed


def _family(name: str) -> str:
    """Returns a tool's name up to the first dot, since ChatGPT may call `web` and be answered by `web.run`."""
    return name.partition(".")[0]


def _exchange(exchange: _CallWithResults, seed: str) -> list[Part]:
    call, answers = exchange
    id = call.id if re.fullmatch(r"[\w-]{1,40}", call.id, re.ASCII) else f"call_{digest(seed)}"
    name = re.sub(r"[^\w-]", "_", call.name[:64], flags=re.ASCII) or "tool"
    text = "\n\n".join(filter(None, (each.text for each in answers))) if answers else NO_RESULT
    return [
        ToolCall(id=id, name=name, arguments=_an_object(call.arguments)),
        ToolResult(call_id=id, content=(Text(text=text),), is_error=any(each.is_error for each in answers)),
    ]


def _an_object(arguments: Any) -> str:
    if isinstance(arguments, dict) or (isinstance(arguments, str) and json_object_in(arguments) is not None):
        return as_text(arguments)
    return "{}" if arguments in (None, "") else json.dumps({"input": arguments}, ensure_ascii=False)


def _joined(parts: list[Part | AttachedFile | UnknownContent]) -> Iterator[Part | AttachedFile | UnknownContent]:
    """Joins neighbouring texts, with a blank line where neither has a space, since readers see them run together."""
    non_empty = (part for part in parts if not isinstance(part, Text | Reasoning) or part.text)
    for kind, run in groupby(non_empty, type):
        if kind is not Text and kind is not Reasoning:
            yield from run
            continue
        texts = [part.text for part in run if isinstance(part, Text | Reasoning)]
        rest = (b if a[-1].isspace() or b[0].isspace() else f"\n\n{b}" for a, b in pairwise(texts))
        text = texts[0] + "".join(rest)
        yield Text(text=text) if kind is Text else Reasoning(text=text)


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:24]
