"""The APIs that an upstream may speak, by the names that settings and the record use."""

from minutebook_formats.upstream.base import UpstreamApi
from minutebook_formats.upstream.chat.api import ChatApi

APIS: dict[str, UpstreamApi] = {
    "chat": ChatApi(),
}
