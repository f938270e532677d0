"""Compares text whatever its letter case, in any script."""

import re
from unicodedata import normalize

_GREEK_ACCENTS = re.compile("(?<=[α-ω])[\u0300-\u036f]+")


def fold_case(text: str) -> str:
    """Returns a form that is the same for every way of capitalising the text.

    Unicode's own folding is not enough. Turkish pairs I with ı and İ with i, and Greek capitals drop their accents.
    """
    if text.isascii():
        return text.lower()
    letters = normalize("NFKD", normalize("NFKD", text).casefold()).casefold()
    return normalize("NFC", _GREEK_ACCENTS.sub("", letters.replace("ı", "i").replace("i\u0307", "i")))
