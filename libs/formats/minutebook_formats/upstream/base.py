"""What the upstream engine and a replay need of an API."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.chat.events import Purpose
from minutebook_events.chat.state import Message
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Problem
from minutebook_events.opaque import Opaque
from minutebook_events.options import Options
from minutebook_events.outcome import FinishReason, Usage
from minutebook_events.progress import Progress
from minutebook_formats.upstream.target import Target


@dataclass(frozen=True)
class Prompt:
    """`so_far` is what earlier requests for this completion gave. The next goes on from there."""

    messages: Sequence[Message]
    options: Options
    so_far: CompletionRun = field(default_factory=CompletionRun)
    streamed: bool = True
    prelude: Any = None
    """The server's answer to the API's `prelude`."""


@dataclass(frozen=True)
class UpstreamRequest:
    path: str
    body: JsonObject
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RefusedField:
    """A name for a target's `refused`. If it is `lasting`, later requests do without it too."""

    name: str
    lasting: bool


class AnswerReader(ABC):
    """Reads one response. A whole answer is a stream of one chunk. The attributes hold what the server has said."""

    reason: FinishReason | None = None
    """Set once the answer is whole. A stream that breaks after that has lost nothing."""
    stop_string: str | None = None
    usage: Usage | None = None
    model: str | None = None
    revision: str | None = None
    response_id: str | None = None
    opaque: tuple[Opaque, ...] = ()
    """Fields of the response as a whole, for a client that speaks the same API."""

    @abstractmethod
    def feed(self, chunk: JsonObject) -> list[Progress]:
        """Text comes as both TokensGenerated and a delta. Raises Refusal, or TransientFailure, for an error."""

    @abstractmethod
    def finish(self) -> tuple[list[Progress], FinishReason]:
        """What was held back, and why the answer ended."""


class UpstreamApi(ABC):
    key_header = "Authorization"

    @abstractmethod
    def request(self, target: Target, prompt: Prompt) -> UpstreamRequest:
        """The same bytes for the same arguments. Raises Refusal, by name, for what the provider cannot honour."""

    @abstractmethod
    def reader(self, target: Target, prompt: Prompt) -> AnswerReader: ...

    @abstractmethod
    def is_output(self, chunk: JsonObject) -> bool:
        """False for a chunk that only keeps the stream alive."""

    def can_continue(self, target: Target, run: CompletionRun, options: Options) -> bool:
        """Whether a new request could go on from this output, which is not empty."""
        return False

    def refused_field(self, target: Target, prompt: Prompt, body: JsonObject, problem: Problem) -> RefusedField | None:
        """What the server refused, if the request can be made again without it."""
        return None

    def prelude(self, target: Target, prompt: Prompt) -> UpstreamRequest | None:
        """What the server must be asked before it can go on from the output so far."""
        return None

    def with_more_context(self, target: Target, prompt: Prompt) -> Target | None:
        """After a refusal for length: a target that gives the prompt more room, if the server can be asked for it."""
        return None

    def coalesce(self, chunks: Iterable[JsonObject]) -> Iterable[JsonObject]:
        """The chunks of one read, with neighbours joined where that saves work."""
        return chunks

    def url(self, address: str, path: str) -> str:
        return url_under(address, path)


def url_under(address: str, path: str) -> str:
    """The path goes ahead of the address's query, such as Azure's `api-version`."""
    (base, _, query), (path, _, own_query) = address.partition("?"), path.partition("?")
    queries = "&".join(filter(None, (query, own_query)))
    return base + path + (f"?{queries}" if queries else "")


def server_root(address: str) -> str:
    """The address without its `/v1`, under which a server keeps its own routes."""
    base, mark, query = address.partition("?")
    return base.removesuffix("/v1") + mark + query


def is_watched(purpose: Purpose) -> bool:
    """Nobody reads a title, tags or follow-ups as they are written, so they are not streamed."""
    return purpose not in ("title", "tags", "follow_ups")
