"""Turns speech into text, through an OpenAI-compatible audio server. The audio is not kept."""

import asyncio
import os

from minutebook_events.errors import Refusal
from minutebook_events.json_text import json_object_in
from minutebook_runtime.http_client import HTTP_ERRORS, async_client
from minutebook_settings.chatkit import TranscriptionSettings

# Servers tell the format by the file's name.
_SUFFIXES = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav", "x-m4a": "m4a", "x-flac": "flac"}


async def transcribe(settings: TranscriptionSettings, audio: bytes, media_type: str) -> str:
    if settings.url is None:
        raise Refusal("invalid_request", "This server cannot transcribe audio: transcription.url is not set.")
    subtype = media_type.partition("/")[2]
    status, answer = await _post(settings, (f"audio.{_SUFFIXES.get(subtype, subtype)}", audio, media_type))
    if status in (400, 413, 415, 422):
        raise Refusal("invalid_request", f"The audio server could not read this audio (status {status}).")
    text = (json_object_in(answer) or {}).get("text")
    if status != 200 or not isinstance(text, str):
        raise Refusal("upstream_error", f"The audio server gave no transcript (status {status}).")
    return text


async def _post(settings: TranscriptionSettings, file: tuple[str, bytes, str]) -> tuple[int, str]:
    key = os.environ.get(settings.api_key_env, "").strip() if settings.api_key_env else None
    if key == "":
        raise Refusal("upstream_error", f"The audio server's key comes from {settings.api_key_env}, which is not set.")
    url, headers = f"{settings.url}/audio/transcriptions", {"authorization": f"Bearer {key}"} if key else {}
    try:
        async with asyncio.timeout(settings.timeout), async_client() as http:
            response = await http.post(url, data={"model": settings.model}, files={"file": file}, headers=headers)
        return response.status_code, response.content.decode("utf-8-sig", "replace")
    except (*HTTP_ERRORS, TimeoutError):
        raise Refusal("upstream_error", "The audio server did not answer.") from None
