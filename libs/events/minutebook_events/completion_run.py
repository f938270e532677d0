"""What a completion's progress adds up to, and the rules for taking one over."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, groupby
from typing import TypeVar

from minutebook_events.embed_and_rerank import InputsEncoded
from minutebook_events.outcome import Claim, Timings, TokenLogprob, Usage, estimate_tokens
from minutebook_events.parts import OpaqueBlock, Part, Reasoning, Text, ToolCall, length_of
from minutebook_events.progress import (
    CitationAdded,
    CompletionClaimed,
    CompletionClosed,
    CompletionPassedOn,
    CompletionReleased,
    Delta,
    OpaqueBlockAdded,
    Progress,
    PromptRead,
    ReasoningDelta,
    ReasoningEnded,
    RequestFailed,
    TextDelta,
    TokensGenerated,
    ToolCallDelta,
)

DEATHS_BEFORE_RUNNING_ALONE = 2
DEATHS_BEFORE_FAILING = 3

_E = TypeVar("_E")


@dataclass(frozen=True)
class CompletionRun:
    """The stored progress of one completion, across every worker that has held it."""

    events: Sequence[Progress] = ()

    def all(self, kind: type[_E]) -> list[_E]:
        return [event for event in self.events if isinstance(event, kind)]

    def passed_on_by(self, model: str) -> CompletionPassedOn | None:
        return next((event for event in self.all(CompletionPassedOn) if event.from_model == model), None)

    @property
    def closed(self) -> CompletionClosed | None:
        return self.events[-1] if self.events and isinstance(self.events[-1], CompletionClosed) else None

    @property
    def prompt(self) -> PromptRead | None:
        return next((event for event in self.events if isinstance(event, PromptRead)), None)

    @property
    def request(self) -> PromptRead | RequestFailed | None:
        """What is known of the request that the model took, or else of the last that failed."""
        return self.prompt or next(reversed(self._under_the_last_model(RequestFailed)), None)

    @property
    def claims(self) -> tuple[Claim, ...]:
        return tuple(Claim(worker=claim.worker, at=claim.at) for claim in self._under_the_last_model(CompletionClaimed))

    @property
    def holder(self) -> str | None:
        """The worker with the last claim, unless it has let go. It may be dead."""
        for event in reversed(self.events):
            if isinstance(event, CompletionClaimed):
                return event.worker
            if isinstance(event, CompletionReleased | CompletionPassedOn | CompletionClosed):
                break
        return None

    @property
    def deaths(self) -> int:
        """How many workers in a row claimed the completion and then vanished without storing output."""
        count = 0
        for event in self.events:
            if isinstance(event, CompletionClaimed):
                count += 1
            elif isinstance(event, CompletionReleased):
                count = max(count - 1, 0)
            elif isinstance(event, TokensGenerated | Delta | InputsEncoded | CompletionPassedOn):
                count = 0
        return count

    @cached_property
    def token_ids(self) -> list[int]:
        return [token for event in self.all(TokensGenerated) for token in event.ids]

    @cached_property
    def raw_text(self) -> str:
        return "".join(event.text for event in self.all(TokensGenerated))

    @property
    def logprobs(self) -> tuple[TokenLogprob, ...]:
        return tuple(token for event in self.all(TokensGenerated) for token in event.logprobs)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """The output as parts. Citations come last, so that they neither split the text nor move any other part."""
        output = parts_of(event for event in self.events if isinstance(event, Delta))
        return (*output, *(event.citation for event in self.all(CitationAdded)))

    @property
    def usage(self) -> Usage:
        if self.closed and self.closed.usage:
            return self.closed.usage
        read = self.prompt.usage if self.prompt else Usage()
        read = sum((piece.usage for piece in self.all(InputsEncoded)), read)
        if self.token_ids or not self.parts:
            return read + Usage(output_tokens=len(self.token_ids))
        return read + Usage(output_tokens=estimate_tokens(sum(map(length_of, self.parts))), estimated=True)

    def timings(self, closed: CompletionClosed) -> Timings:
        return Timings(
            first_output_at=self.prompt.at if self.prompt else None,
            reasoning_ended_at=next((event.at for event in self.all(ReasoningEnded)), None),
            closed_at=closed.at,
        )

    def _under_the_last_model(self, kind: type[_E]) -> list[_E]:
        found: list[_E] = []
        for event in self.events:
            if isinstance(event, kind):
                found.append(event)
            elif isinstance(event, CompletionPassedOn):
                found = []
        return found


def parts_of(deltas: Iterable[Delta]) -> tuple[Part, ...]:
    """Joins deltas into parts. Text extends the last part if that is of its kind, and a call's deltas join by index."""
    groups: list[list[Delta]] = []
    calls: dict[int, list[Delta]] = {}
    for delta in deltas:
        if isinstance(delta, ToolCallDelta):
            if delta.index not in calls:
                groups.append(calls.setdefault(delta.index, []))
            calls[delta.index].append(delta)
        elif groups and continues_part(groups[-1][-1], delta):
            groups[-1].append(delta)
        else:
            groups.append([delta])
    return tuple(map(_part, groups))


def continues_part(previous: Delta, delta: Delta) -> bool:
    """Whether this is more of the same text or reasoning."""
    return type(previous) is type(delta) and isinstance(delta, TextDelta | ReasoningDelta) and not previous.opaque


def deltas_of(parts: Iterable[Part]) -> Iterator[Delta]:
    """Recreates deltas from a completion's parts, for when the real ones have expired."""
    calls = count()
    for part in parts:
        if isinstance(part, ToolCall):
            yield ToolCallDelta(
                index=next(calls), id=part.id, name=part.name, arguments=part.arguments, opaque=part.opaque
            )
        elif isinstance(part, Text | Reasoning):
            yield (TextDelta if isinstance(part, Text) else ReasoningDelta)(text=part.text, opaque=part.opaque)
        elif isinstance(part, OpaqueBlock):
            yield OpaqueBlockAdded(opaque=part.opaque)


def merge_progress(events: Iterable[Progress]) -> list[Progress]:
    """The same progress in fewer events: tokens joined, and neighbouring text joined."""
    result: list[Progress] = []
    for is_output, group in groupby(events, lambda event: isinstance(event, TokensGenerated | Delta)):
        neighbours = list(group)
        result += _merge_output(neighbours) if is_output else neighbours
    return result


def _merge_output(events: list[Progress]) -> list[Progress]:
    tokens = [event for event in events if isinstance(event, TokensGenerated)]
    result: list[Progress] = [_join_tokens(tokens)] if tokens else []
    for kind, group in groupby((event for event in events if isinstance(event, Delta)), type):
        deltas = list(group)
        if kind is ToolCallDelta or len(deltas) == 1 or any(map(_carries_data, deltas)):
            result += deltas
        else:
            result.append(deltas[0].model_copy(update={"text": "".join(map(piece_of, deltas))}))
    return result


def _carries_data(delta: Delta) -> bool:
    return bool(delta.opaque or (isinstance(delta, TextDelta | ReasoningDelta) and delta.opening))


def _join_tokens(tokens: list[TokensGenerated]) -> TokensGenerated:
    if len(tokens) == 1:
        return tokens[0]
    return TokensGenerated(
        ids=tuple(chain.from_iterable(event.ids for event in tokens)),
        text="".join(event.text for event in tokens),
        logprobs=tuple(chain.from_iterable(event.logprobs for event in tokens)),
    )


def _part(deltas: list[Delta]) -> Part:
    text, opaque = "".join(map(piece_of, deltas)), tuple(each for delta in deltas for each in delta.opaque)
    match deltas[0]:
        case TextDelta():
            return Text(text=text, opaque=opaque)
        case ReasoningDelta():
            return Reasoning(text=text, opaque=opaque)
        case ToolCallDelta() as call:
            return ToolCall(id=call.id or "", name=call.name or "", arguments=text, opaque=opaque)
        case OpaqueBlockAdded():
            return OpaqueBlock(opaque=opaque)


def piece_of(delta: Delta) -> str:
    if isinstance(delta, ToolCallDelta):
        return delta.arguments
    return "" if isinstance(delta, OpaqueBlockAdded) else delta.text
