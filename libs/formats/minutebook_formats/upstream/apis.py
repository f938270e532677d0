"""The APIs that an upstream may speak, by the names that settings and the record use."""

from minutebook_formats.upstream.base import UpstreamApi
from minutebook_formats.upstream.chat.api import ChatApi
from minutebook_formats.upstream.encoding.api import EncodingApi

APIS: dict[str, UpstreamApi] = {
    "chat": ChatApi(),
    "embed": EncodingApi("embed"),
    "rerank": EncodingApi("rerank"),
}
