"""Starts an embeddings or rerank call, and waits for its results."""

from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.encoding_inputs import EncodingInputs
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.embed_and_rerank import ENCODING_DOORS, Encoding, EncodingResult, EncodingTask, InputsEncoded
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.options import Options
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.turn_follower import TurnFollower
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_gateway.core.turns import Turn

_GONE = "The results of this call are no longer kept. Send it again with a new Idempotency-Key."


@dataclass(frozen=True)
class EncodingCall:
    """If `truncate` is None, the model's own setting applies."""

    model: str | None
    inputs: EncodingInputs
    dimensions: int | None = None
    truncate: bool | None = None
    token_ids: bool = False
    person: str | None = None
    extras: JsonObject = field(default_factory=dict)


async def start_encoding(gateway: Gateway, actor: Actor, call: EncodingCall, ids: RequestIds) -> Turn:
    task: EncodingTask = "embed" if call.inputs.query is None else "rerank"
    model = gateway.models.chosen(actor, call.model, task, call.person)
    truncate = gateway.settings.models[model].truncate if call.truncate is None else call.truncate
    encoding = Encoding(task=task, dimensions=call.dimensions, truncate=truncate, token_ids=call.token_ids)
    chat = CreateChat(ids.make("chat"), ENCODING_DOORS[task], extras=call.extras)
    options = Options(encoding=encoding)
    request = TurnRequest(chat, call.inputs.drafts(), call.model, options, person=call.person, task=task)
    return await gateway.turns.start_or_try_again(actor, request, ids)


async def encoding_result(gateway: Gateway, turn: Turn, count: int) -> tuple[EncodingResult, set[int]]:
    """Returns once the end of a call of `count` inputs is in the record, with the sequences of its deltas too."""
    pieces, sequences, follower = list[InputsEncoded](), set[int](), TurnFollower(gateway, turn)
    async with aclosing(follower.batches(expects_bursts=True)) as batches:
        async for batch in batches:
            sequences.update(item.mark.sequence for item in follower.last_read if item.step_id)
            for _, output in batch:
                if isinstance(output, InputsEncoded):
                    pieces.append(output)
                elif isinstance(output, CompletionEnded) and output.problem:
                    raise Refusal.of(output.problem)
                elif isinstance(output, CompletionEnded) and output.reason != "stop":
                    raise Refusal("conflict", "This call was cancelled.")
    if (result := EncodingResult(pieces)).count != count:
        raise Refusal("events_expired", _GONE)
    return result, sequences


async def discard_vectors(gateway: Gateway, sequences: set[int]) -> None:
    """Frees their space now. If that fails, they expire with the other deltas."""
    with suppress(Refusal):
        await gateway.log.deltas.discard(sequences)
