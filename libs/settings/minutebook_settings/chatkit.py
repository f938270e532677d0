"""The `[chatkit]`, `[attachments]` and `[transcription]` tables."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from minutebook_settings.fields import ANY_CASE, BaseAddress, Strings, Table, Variable


def _origin(text: str) -> str:
    """As a browser sends it."""
    origin = re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", text.strip().lower().rstrip("/"))
    if origin != "*" and not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*@?#\s]+", origin):
        raise ValueError('must be "*", or an origin such as "https://app.example.com", with no path')
    return origin


class ChatKitSettings(Table):
    allowed_origins: Annotated[Strings, AfterValidator(lambda origins: tuple(map(_origin, origins)))] = ()
    public_url: BaseAddress | None = None
    allow_cancel: bool = False
    instructions: str | None = None
    truncate: bool = False
    titles: Annotated[Literal["opening_words", "model", "none"], ANY_CASE] = "opening_words"
    tool_ids: Strings = ()
    choosable_tool_ids: Strings = ("calculator", "ask_user")
    allowed_image_domains: Strings = ()


class AttachmentSettings(Table):
    max_mb: int = Field(20, ge=1)


class TranscriptionSettings(Table):
    url: BaseAddress | None = None
    model: str = "whisper-1"
    api_key_env: Variable | None = None
    timeout: float = Field(120, gt=0)
