"""OpenAI's Chat Completions, Completions and Models."""

from litestar import Router

from minutebook_gateway.doors.openai.chat import create_chat_completion
from minutebook_gateway.doors.openai.completions import create_completion
from minutebook_gateway.doors.openai.models import list_models, read_model

router = Router(
    "/v1", route_handlers=[create_chat_completion, create_completion, list_models, read_model], include_in_schema=False
)
