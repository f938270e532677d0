"""The models that the caller may use."""

from operator import not_

from litestar import get
from litestar.params import FromQuery
from pydantic import BaseModel, Field

from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.web.request import GatewayRequest
from minutebook_settings.models import DEFAULT_CHECKPOINT


class AssistantName(BaseModel):
    id: str
    name: str
    description: str


class ModelInfo(BaseModel):
    id: str
    context_length: int | None
    ready: bool = Field(description="Whether a worker serves it just now.")
    starter: bool = Field(description="Whether it is the small model that `minutebook up` serves if given no other.")
    assistant: AssistantName | None = Field(None, exclude_if=not_, description="Only if it is an assistant.")


class ModelList(BaseModel):
    data: list[ModelInfo]


@get("/models", tags=["Replies"])
async def list_models(request: GatewayRequest, all: FromQuery[bool] = False) -> ModelList:
    """The first is the default, and assistants come last.

    With `all`, an admin gets every model of any task, to give to groups and keys.
    """
    gateway = request.gateway
    if all:
        request.user.require("admin")
    cards = [
        _card(gateway, name) for name in (gateway.settings.models if all else gateway.quotas.models_for(request.actor))
    ]
    for assistant, model in () if all else await gateway.turns.assistants.offered_to(request.actor):
        about = AssistantName(id=assistant.id, **assistant.settings.model_dump(include={"name", "description"}))
        cards.append(_card(gateway, model).model_copy(update={"id": assistant.model_name, "assistant": about}))
    return ModelList(data=cards)


def _card(gateway: Gateway, name: str) -> ModelInfo:
    return ModelInfo(
        id=name,
        context_length=gateway.models.context_length(name),
        ready=gateway.is_ready(name),
        starter=getattr(gateway.settings.models.get(name), "checkpoint", None) == DEFAULT_CHECKPOINT,
    )
