"""The caller's quotas, and how much of each is used."""

from datetime import datetime

from litestar import get
from pydantic import BaseModel, Field

from minutebook_gateway.web.request import GatewayRequest


class QuotaInfo(BaseModel):
    of: str = Field(description="account, person or key.")
    name: str
    limit: float
    used: float
    lifts_at: datetime | None = Field(description="When there is room again, once there is none.")


class QuotaList(BaseModel):
    data: list[QuotaInfo]
    models: list[str] = Field(description="Those that the caller may use.")


@get("/me/quotas", tags=["Users"])
async def read_quotas(request: GatewayRequest) -> QuotaList:
    quotas = request.gateway.quotas
    cards = [QuotaInfo(of=holder.kind, **use._asdict()) for holder, use in await quotas.uses_of(request.actor)]
    return QuotaList(data=cards, models=quotas.models_for(request.actor, task=None))
