"""OpenAI's error body."""

from minutebook_events.base import JsonObject
from minutebook_events.errors import Problem
from minutebook_gateway.web.errors import status_of


def error_body(problem: Problem) -> JsonObject:
    status = status_of(problem)
    kind = "rate_limit_error" if status == 429 else "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": problem.message, "type": kind, "param": problem.param, "code": problem.code}}
