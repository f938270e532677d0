"""What a trace answers with. It says where the needle is, and quotes nothing."""

from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import Value
from minutebook_events.chat.events import Origin

SightingState: TypeAlias = Literal["shown", "other_branch", "edited", "deleted", "unshown"]

_MOST_REQUEST_IDS = 100


class Sighting(Value):
    """The first time that one message, or the chat itself, held it."""

    message_id: str | None = Field(description="Null for the title and whatever else belongs to no message.")
    role: str | None
    within: list[str] = Field(description="The types of the parts, or else the names of the events' fields.")
    by: str = Field(description="The account or the service that wrote it.")
    person: str | None = Field(description="Who was behind a shared key.")
    at: datetime
    state: SightingState


class Delivery(Value):
    """The requests to one model that held it."""

    model: str = Field(description="Its name in the config.")
    provider: str | None = Field(description="Null if the record does not say. `local` is minutebook's own engine.")
    upstream_model: str | None
    host: str | None = Field(None, description="Where the config sends that model's requests now.")
    requests: int
    first_at: datetime
    last_at: datetime
    request_ids: list[str] = Field(description="The provider's own ids for the first of them.")


class ToolUse(Value):
    message_id: str
    name: str
    tool_id: str | None = Field(description="Null for one of the client's own functions.")
    got: bool = Field(False, description="It was in the call's arguments.")
    gave: bool = Field(False, description="It was in the call's result.")
    ran: bool = Field(False, description="minutebook ran the call.")
    at: datetime


class Sharing(Value):
    how: Literal["link", "readers", "folder"]
    reader_ids: list[str] | None = Field(description="Null: anyone who has the link.")
    since: datetime | None = Field(description="Null for a folder, of which only the present readers are known.")
    until: datetime | None = None


class TracedChat(Value):
    id: str
    account_id: str
    account: str | None
    people: list[str]
    door: str
    deleted: bool
    copy_of: Origin | None
    first_at: datetime
    messages: list[Sighting]
    providers: list[Delivery]
    tool_calls: list[ToolUse]
    shares: list[Sharing]


class TracedThing(Value):
    """Something outside any chat: a kept file, an upload, a collection's settings, an assistant or a folder."""

    kind: Literal["file", "upload", "collection", "assistant", "folder"]
    id: str
    owner: str
    name: str | None = None
    by: str
    at: datetime
    versions: list[int] = Field([], description="Of a kept file: those that are it, or hold it.")
    collection_ids: list[str] = Field([], description="Of a kept file: every collection that it has been in.")
    collection_names: dict[str, str] = Field({}, description="By id, unless erased or outside the caller's groups.")
    embedded_by: list[str] = Field([], description="Of a kept file: the models that made its present vectors.")


class Trace(Value):
    kind: Literal["text", "file"]
    chats: list[TracedChat]
    things: list[TracedThing]
    providers: list[Delivery] = Field(description="The sum over the chats, without the local engine.")
    not_searched: list[str]


def summed(deliveries: list[Delivery]) -> list[Delivery]:
    """One for each model."""
    sums: dict[tuple[str | None, ...], Delivery] = {}
    for each in deliveries:
        if earlier := sums.get(key := (each.model, each.provider, each.upstream_model)):
            each = each.model_copy(
                update={
                    "requests": earlier.requests + each.requests,
                    "first_at": min(earlier.first_at, each.first_at),
                    "last_at": max(earlier.last_at, each.last_at),
                    "request_ids": [*earlier.request_ids, *each.request_ids][:_MOST_REQUEST_IDS],
                }
            )
        sums[key] = each
    return list(sums.values())
