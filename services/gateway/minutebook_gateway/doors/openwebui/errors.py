"""Open WebUI's errors: `{"detail": ...}`, under statuses that are not always the usual ones."""

from typing import Any, TypeVar

from litestar import Request, Response
from litestar.exceptions import ValidationException
from pydantic import BaseModel

from minutebook_events.base import JsonObject
from minutebook_events.errors import Code, Problem, Refusal
from minutebook_gateway.protocols.openai.errors import error_body
from minutebook_gateway.protocols.openwebui.errors import RefusalWithStatus
from minutebook_gateway.web import errors
from minutebook_gateway.web.request import GatewayRequest

_Form = TypeVar("_Form", bound=BaseModel)
_STATUS: dict[Code, int] = {"forbidden": 401, "model_not_found": 400}

MISSING_IS_401 = {"missing_chat_status": 401}
"""An `opt` of the routes on which a chat that is missing, or another's, is a matter of credentials."""


async def parse_form(request: GatewayRequest, model: type[_Form]) -> _Form:
    """The body. An empty one stands for `{}`, and a malformed one gets 422."""
    try:
        return await request.parsed(model) if await request.body() else model.model_validate({})
    except Refusal as refusal:
        raise RefusalWithStatus(422, refusal.problem.message, param=refusal.problem.param) from None
    except ValueError:
        raise RefusalWithStatus(422, "This route needs a JSON object as its body.") from None


def error_response(request: Request[Any, Any, Any], error: Exception) -> Response[JsonObject]:
    if "x-chat-id" in request.state.get("headers", {}):  # The reply had started, so the error is its model's.
        return _models_error(request, error)
    if isinstance(error, ValidationException):
        return _malformed("query", errors.problem_of(request, error))
    if isinstance(error, RefusalWithStatus) and error.status == 422:
        return _malformed("body", error.problem)
    response = errors.error_response(request, error, lambda problem: {"detail": problem.message})
    if isinstance(error, Refusal):
        response.status_code = _status(request, error) or response.status_code
    return response


def _models_error(request: Request[Any, Any, Any], error: Exception) -> Response[JsonObject]:
    response = errors.error_response(request, error, error_body)
    if isinstance(error, Refusal) and 400 <= (status := error.problem.upstream_status or 0) < 600:
        response.status_code = status
    return response


def _status(request: Request[Any, Any, Any], refusal: Refusal) -> int | None:
    if isinstance(refusal, RefusalWithStatus):
        return refusal.status
    if refusal.problem.code == "not_found" and refusal.problem.param is None:
        return request.route_handler.opt.get("missing_chat_status")
    return _STATUS.get(refusal.problem.code)


def _malformed(where: str, problem: Problem) -> Response[JsonObject]:
    place = [where, *(problem.param.split(".") if problem.param else ())]
    kind = "missing" if problem.message.endswith("Field required.") else "value_error"
    return Response({"detail": [{"type": kind, "loc": place, "msg": problem.message}]}, status_code=422)
