"""What this server is, and which models it has."""

from importlib.metadata import version

from litestar import Router, get

from minutebook_events.base import JsonObject
from minutebook_gateway.openai.models import list_models as list_openai_models
from minutebook_gateway.web.authentication import OPEN
from minutebook_gateway.web.call import Call


@get("/version", opt=OPEN)
async def read_version() -> JsonObject:
    return {"version": version("minutebook")}


@get("/models")
async def list_models(request: Call) -> JsonObject:
    cards = (await list_openai_models.fn(request))["data"]
    return {"data": [card | {"name": card["id"]} for card in cards]}


router = Router("/", route_handlers=[read_version, list_models])
