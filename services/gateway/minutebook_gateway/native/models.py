"""The models that the caller may use."""

from litestar import get
from pydantic import BaseModel, Field

from minutebook_gateway.web.call import Call


class ModelCard(BaseModel):
    id: str
    context_length: int | None
    ready: bool = Field(description="Whether a worker serves it just now.")


class ModelCards(BaseModel):
    data: list[ModelCard]


@get("/models", tags=["Replies"])
async def list_models(request: Call) -> ModelCards:
    """The first is the default."""
    gateway = request.gateway
    cards = [
        ModelCard(id=name, context_length=gateway.context_length(name), ready=bool(gateway.log.roster.workers(name)))
        for name in gateway.quotas.models_for(request.actor)
    ]
    return ModelCards(data=cards)
