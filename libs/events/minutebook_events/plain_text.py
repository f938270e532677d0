"""Reads a file as text, in the encodings that people's programs really write."""

import codecs
import re
from contextlib import suppress

_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),  # First, since one of these begins like UTF-16's.
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)
_CHARSET = re.compile(r"charset=\"?([\w-]+)", re.IGNORECASE)
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a]")


def text_in(data: bytes, media_type: str) -> str | None:
    """None if it is not text. Browsers give no type, or a wrong one, to much that is, so the bytes decide."""
    if data.startswith(b"%PDF-"):
        return None
    for marks, encoding in _MARKS:
        if data.startswith(marks):
            return data.decode(encoding, "replace")
    is_said_to_be_text = media_type.startswith("text/")
    for encoding in (*_CHARSET.findall(media_type), *_guesses(data), *["cp1252"] * is_said_to_be_text):
        with suppress(LookupError, ValueError):
            text = data.decode(encoding)
            text.encode()
            if not _CONTROL.search(text):
                return text
    text, dropped = _CONTROL.subn("", data.decode(errors="replace"))
    return text if is_said_to_be_text and dropped * 20 <= len(data) else None


def _guesses(data: bytes) -> list[str]:
    """UTF-16 with no mark shows itself by its zeros, which all fall on one side."""
    even, odd = data[:1024:2].count(0), data[1:1024:2].count(0)
    if min(even, odd) * 10 < max(even, odd) and max(even, odd) * 4 > len(data[:1024]):
        return ["utf-16-be" if even > odd else "utf-16-le"]
    return ["utf-8"]
