"""OpenAI's Chat Completions, Completions and Models."""

from litestar import Router

from minutebook_gateway.openai.chat import create_chat_completion
from minutebook_gateway.openai.completions import create_completion
from minutebook_gateway.openai.models import list_models, read_model
from minutebook_gateway.openai.voice import error_body

__all__ = ["error_body", "router"]

router = Router(
    "/v1", route_handlers=[create_chat_completion, create_completion, list_models, read_model], include_in_schema=False
)
