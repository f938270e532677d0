"""Opaque data in a prompt: what must be put back, and what cannot go to another API."""

from collections.abc import Sequence

from minutebook_events.chat.state import Message, holds_any
from minutebook_events.opaque import Opaque, extras_for, needs_api
from minutebook_events.options import Options
from minutebook_events.parts import Carrier, OpaqueBlock, Part, Reasoning, Text, ToolCall, ToolResult


def refuse_other_apis(messages: Sequence[Message], options: Options, api: str | None) -> None:
    """A block in an earlier answer can be left out. One that the user or a tool gave cannot."""
    extras_for(options.api_extras, api)
    if not holds_any(messages, OpaqueBlock):
        return
    for part in (part for message in messages if message.role != "assistant" for part in message.parts):
        for block in part.content if isinstance(part, ToolResult) else (part,):
            for each in block.opaque if isinstance(block, OpaqueBlock) else ():
                if each.api != api:
                    raise needs_api(str(each.fields.get("type")), each.api)


def as_from_a_client(part: Part) -> Part:
    """What a provider made is trusted, so a client cannot say of its own data that one did."""
    if isinstance(part, ToolResult):
        part = part.model_copy(update={"content": tuple(map(as_from_a_client, part.content))})
    if not (isinstance(part, Carrier) and part.opaque):
        return part
    return part.model_copy(update={"opaque": tuple(Opaque(api=each.api, fields=each.fields) for each in part.opaque)})


def with_provider_data(recorded: Sequence[Message], resent: list[Message]) -> list[Message]:
    """Puts what a provider attached to its answer into a client's wording of that answer, which often lacks it.

    Signed blocks are valid only whole and in their order, so the turn is the recorded one. It takes from the client
    the ids of its calls, which the results name, and the fields that the client added.
    """
    ours = [part for message in recorded for part in _models_own(message)]
    if not any(each.provider for part in ours if isinstance(part, Carrier) for each in part.opaque):
        return resent
    theirs = [part for message in resent for part in message.parts]
    if any(isinstance(part, ToolResult) for part in theirs):
        return resent  # It holds what our own tools found, which the model's parts lack.
    parts = list(ours)
    for kind in (Text, Reasoning, ToolCall, OpaqueBlock):
        places = [index for index, part in enumerate(ours) if isinstance(part, kind)]
        # From the end, since a client that joins blocks marks the last.
        for index, sent in zip(places[::-1], (part for part in theirs[::-1] if isinstance(part, kind)), strict=False):
            parts[index] = _merged(ours[index], sent)
    return [resent[0].model_copy(update={"parts": tuple(parts)})]


def _models_own(message: Message) -> list[Part]:
    """Without the calls that minutebook ran itself, and their results, which the client never saw."""
    hidden = (
        {*message.reply.parts_by_tools, *(call.part_index for call in message.reply.calls)} if message.reply else ()
    )
    return [part for index, part in enumerate(message.parts) if index not in hidden or isinstance(part, Text)]


def _merged(ours: Part, sent: Part) -> Part:
    assert isinstance(ours, Carrier)
    assert isinstance(sent, Carrier)
    made = {name for each in ours.opaque for name in each.fields}
    added = (
        Opaque(api=each.api, fields=fields)
        for each in sent.opaque
        if (fields := {name: value for name, value in each.fields.items() if name not in made})
    )
    base = sent if isinstance(sent, ToolCall) else ours
    return base.model_copy(update={"opaque": (*ours.opaque, *added)})
