"""The levels of reasoning that vendors' models take. A level that a model lacks is refused, so the nearest is sent."""

import re

from minutebook_formats.upstream.catalog import bare_name
from minutebook_formats.upstream.target import Target

_USUAL = ("low", "medium", "high")
_EFFORTS: dict[str, tuple[str, ...]] = {
    r"(chat)?gpt-[34]|gpt-5-chat|o1-(mini|preview)": (),
    r"o[134]($|-)|gpt-oss": _USUAL,
    r"gpt-5($|-)": ("minimal", *_USUAL),
    r"gpt-5\.1($|-)": ("none", *_USUAL),
    r"gpt-5\.[2-6]($|-(?!chat|pro|cyber))|gpt-6(-sol|-luna|\.1-terra)": ("none", *_USUAL, "xhigh"),
    r"gpt-6": (*_USUAL, "xhigh"),
    r"gemini-(1|2\.0)|(meta-)?llama-?[34]": (),
    r"gemini-2\.5-flash": ("none", *_USUAL),
    r"gemini-": _USUAL,
    r"grok-3-mini": ("low", "high"),
    r"grok-(2|3|code|4($|-))": (),
    r"grok-4\.3": ("none", *_USUAL),
    r"grok-4\.[5-9]": _USUAL,
    r"mistral-(large|tiny)|ministral|codestral|pixtral": (),
}
"""The first that fits the beginning of a model's name."""


def efforts_of(target: Target) -> tuple[str, ...] | None:
    """Empty for a model that takes no level, and None for one that is not known."""
    if target.row.listed_as is None:
        return None
    name = bare_name(target.model)
    return next((levels for pattern, levels in _EFFORTS.items() if re.match(pattern, name)), None)
