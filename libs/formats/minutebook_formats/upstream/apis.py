"""The APIs that an upstream may speak, by the names that settings and the record use."""

from minutebook_formats.upstream.base import UpstreamApi
from minutebook_formats.upstream.chat.api import ChatApi
from minutebook_formats.upstream.encoding.api import EncodingApi
from minutebook_formats.upstream.messages.api import MessagesApi
from minutebook_formats.upstream.responses.api import ResponsesApi

APIS: dict[str, UpstreamApi] = {
    "chat": ChatApi(),
    "responses": ResponsesApi(),
    "messages": MessagesApi(),
    "embed": EncodingApi("embed"),
    "rerank": EncodingApi("rerank"),
}
