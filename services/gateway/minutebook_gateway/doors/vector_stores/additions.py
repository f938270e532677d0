"""Adds files to a vector store, as each of three routes may ask."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from minutebook_events.base import JsonObject
from minutebook_events.collections.chunks import Chunking
from minutebook_events.collections.fields import Attributes
from minutebook_events.collections.kept_file import PlaceSettings
from minutebook_gateway.web.fields import LenientModel
from minutebook_gateway.web.request import GatewayRequest

MOST_FILES = 2000


class _Sizes(Chunking):
    size: int = Field(ge=100, le=4096, validation_alias="max_chunk_size_tokens")
    overlap: int = Field(ge=0, validation_alias="chunk_overlap_tokens")


class ChunkingStrategy(LenientModel):
    type: Literal["auto", "static"] = "auto"
    static: _Sizes | None = None

    @model_validator(mode="after")
    def _has_sizes_if_static(self) -> Self:
        if (self.type == "static") != (self.static is not None):
            raise ValueError("`static` goes with the type static, and with no other")
        return self


class Addition(LenientModel):
    file_id: str
    attributes: Attributes = Field(default_factory=dict)
    chunking_strategy: ChunkingStrategy = ChunkingStrategy()


async def check_files(request: GatewayRequest, additions: Sequence[Addition]) -> None:
    """So that one wrong id, or a spent budget, adds none of the files."""
    if additions:
        await request.gateway.file_search.check_may_index(request.actor)
    for each in additions:
        await request.gateway.files.get(request.actor, each.file_id)


async def add_files(request: GatewayRequest, store_id: str, additions: Sequence[Addition], extras: JsonObject) -> None:
    for each in additions:
        chunking = Chunking(**dict(each.chunking_strategy.static or {}))
        settings = PlaceSettings(attributes=each.attributes, chunking=chunking, extras=extras)
        await request.gateway.collections.add(request.actor, store_id, each.file_id, settings)
