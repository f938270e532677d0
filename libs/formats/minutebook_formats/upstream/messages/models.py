"""What a Claude model takes, as far as its name tells. Any other model is taken to know the original API."""

import re
from dataclasses import dataclass
from functools import lru_cache

_NAME = re.compile(r"claude-(?:([a-z]+)-)?(\d+)(?:[-.](\d{1,2})(?!\d))?")
_UNNUMBERED = {"claude-mythos-preview": "claude-mythos-5"}


@dataclass(frozen=True)
class ModelTraits:
    takes_prefill: bool = True
    takes_sampling: bool = True
    efforts: tuple[str, ...] = ()
    """A model that has these thinks adaptively. One that has none takes a budget of tokens."""
    hides_thinking: bool = False
    thinks_unasked: bool = False
    always_thinks: bool = False
    binds_thinking: bool = False
    """Its thinking is refused if anything before it has changed."""
    stops_at_full_context: bool = False
    """Others refuse a `max_tokens` that does not fit."""


@lru_cache(maxsize=1024)
def traits_of(model: str) -> ModelTraits:
    name = next((known_as for part, known_as in _UNNUMBERED.items() if part in model), model.lower())
    if not (found := _NAME.search(name)):
        return ModelTraits()
    family, version = found[1], (int(found[2]), int(found[3] or 0))
    efforts = ("low", "medium", "high", "max") if version >= (4, 6) else ()
    return ModelTraits(
        takes_prefill=version < (4, 6),
        takes_sampling=version < (4, 7),
        efforts=(*efforts, "xhigh") if version >= (4, 7) else efforts,
        hides_thinking=version >= (4, 7),
        thinks_unasked=version >= (5, 0),
        always_thinks=family in ("fable", "mythos") or (version >= (5, 5) and family != "haiku"),
        binds_thinking=version >= (5, 1),
        stops_at_full_context=version >= (4, 5),
    )
