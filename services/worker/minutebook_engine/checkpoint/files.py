import json
from pathlib import Path
from typing import Any

from minutebook_engine.messages import EngineError


def read_json(path: Path, *, required: bool = True) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        if required:
            raise EngineError(f"The checkpoint in {path.parent} has no {path.name}.") from None
        return {}
    except (OSError, ValueError) as error:
        raise EngineError(f"Cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise EngineError(f"Cannot read {path}: it is not a JSON object.")
    return content
