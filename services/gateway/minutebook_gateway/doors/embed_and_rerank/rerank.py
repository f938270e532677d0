"""`POST /v1/rerank`."""

from typing import Any

from litestar import post
from litestar.types import ASGIApp
from pydantic import Field, StrictInt, field_validator

from minutebook_events.base import JsonObject
from minutebook_events.chat.encoding_inputs import EncodingInputs
from minutebook_events.embed_and_rerank import EncodingResult
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.doors.embed_and_rerank.common import EncodingRequest, respond_to_call
from minutebook_gateway.web.fields import LenientModel
from minutebook_gateway.web.request import GatewayRequest

MOST_DOCUMENTS = 10_000


class Document(LenientModel):
    """Its other fields are not read, and are given back with it."""

    text: str


class RerankRequest(EncodingRequest):
    query: str = Field(min_length=1)
    documents: list[Document]
    top_n: StrictInt | None = Field(None, ge=1)
    return_documents: bool = False

    @field_validator("documents", mode="before")
    @classmethod
    def _as_objects(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        if not 1 <= len(given) <= MOST_DOCUMENTS:
            raise ValueError(f"send from 1 to {MOST_DOCUMENTS:,} documents, and not {len(given):,}")
        return [{"text": each} if isinstance(each, str) else each for each in given]

    def response(self, turn: Turn, result: EncodingResult) -> JsonObject:
        best = sorted(enumerate(result.scores), key=lambda scored: -scored[1])[: self.top_n]
        results = [
            {"index": index, "relevance_score": score}
            | ({"document": self.documents[index]} if self.return_documents else {})
            for index, score in best
        ]
        return {"id": turn.reply_ids[0], "results": results}


@post("/rerank")
async def rerank(request: GatewayRequest) -> ASGIApp:
    body = await request.parsed(RerankRequest)
    call = body.call(EncodingInputs([document.text for document in body.documents], body.query))
    return await respond_to_call(request, call, body.response)
