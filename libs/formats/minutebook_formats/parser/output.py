"""What the parser gives out, with the whitespace that is only layout removed."""

from dataclasses import dataclass
from typing import TypeAlias

from minutebook_events.base import JsonObject


@dataclass(frozen=True, slots=True)
class ParsedReasoning:
    text: str


@dataclass(frozen=True, slots=True)
class ParsedContent:
    text: str


@dataclass(frozen=True, slots=True)
class ParsedCall:
    name: str
    arguments: JsonObject


ParsedPiece: TypeAlias = ParsedReasoning | ParsedContent | ParsedCall


class _Trimmer:
    """Drops leading whitespace, and holds later whitespace until text follows it."""

    def __init__(self, *, started: bool) -> None:
        self._started = started
        self.held: list[str] = []

    def release(self, text: str) -> str:
        if not self._started:
            text = text.lstrip()
        body = text.rstrip()
        if not body:
            self.held.append(text)
            return ""
        released = "".join(self.held) + body
        self._started = True
        self.held = [text[len(body) :]]
        return released


class OutputBuffer:
    def __init__(self, *, in_reasoning: bool, mid_text: bool) -> None:
        self.in_reasoning = in_reasoning
        self.reasoning_spans: list[range] = []
        self._thought = _Trimmer(started=mid_text and in_reasoning)
        self._content = _Trimmer(started=mid_text and not in_reasoning)
        self._held_before_calls: int | None = None
        self._pieces: list[ParsedPiece] = []

    def write(self, text: str) -> None:
        if self.in_reasoning:
            if released := self._thought.release(text):
                self._pieces.append(ParsedReasoning(released))
        elif released := self._content.release(text):
            self._pieces.append(ParsedContent(released))
            self._held_before_calls = None

    def publish(self, call: ParsedCall) -> None:
        self.drop_gap()
        self._held_before_calls = len(self._content.held)
        self._pieces.append(call)

    def drop_gap(self) -> None:
        """Forgets the whitespace since the last call, if there has been nothing else."""
        if self._held_before_calls is not None:
            del self._content.held[self._held_before_calls :]

    def end_reasoning(self, span: range) -> None:
        if self.in_reasoning:
            self.in_reasoning = False
            self.reasoning_spans.append(span)

    def drain(self) -> list[ParsedPiece]:
        pieces, self._pieces = self._pieces, []
        return pieces
