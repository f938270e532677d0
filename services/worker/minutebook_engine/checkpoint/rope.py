"""How fast each pair of a head's dimensions turns with position."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Frequencies: TypeAlias = NDArray[np.floating]


def _llama3(frequencies: _Frequencies, settings: dict[str, Any]) -> _Frequencies:
    """Slows the long waves by `factor`, leaves the short ones alone, and blends those between."""
    turns = settings["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    low, high = settings["low_freq_factor"], settings["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return np.asarray(frequencies * (kept + (1 - kept) / settings["factor"]))


SCALINGS: dict[str, Callable[[_Frequencies, dict[str, Any]], _Frequencies]] = {
    "default": lambda frequencies, _: frequencies,
    "linear": lambda frequencies, settings: frequencies / settings["factor"],
    "llama3": _llama3,
}


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 writes `rope_parameters`; earlier versions wrote the other two."""
    scaling = config.get("rope_scaling") or config.get("rope_parameters") or {}
    return {"rope_theta": config.get("rope_theta", 10_000.0), **scaling}


def rope_type(config: dict[str, Any]) -> str:
    settings = _settings(config)
    return str(settings.get("rope_type") or settings.get("type") or "default")


def rope_frequencies(config: dict[str, Any], head_size: int) -> tuple[float, ...]:
    settings = _settings(config)
    frequencies = float(settings["rope_theta"]) ** -(np.arange(0, head_size, 2) / head_size)
    return tuple(SCALINGS[rope_type(config)](frequencies, settings).tolist())
