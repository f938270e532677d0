from pathlib import Path

from minutebook_engine.checkpoint.files import read_json


def read_stop_tokens(folder: Path, vocabulary_size: int) -> tuple[int, ...]:
    """Collects the stop tokens. Checkpoints name the end of a turn in any of three files, and do not always agree."""
    named = [*_listed_in(folder / "generation_config.json"), *_listed_in(folder / "config.json"), *_by_text(folder)]
    return tuple(dict.fromkeys(token for token in named if isinstance(token, int) and 0 <= token < vocabulary_size))


def _listed_in(path: Path) -> list[object]:
    value = read_json(path, required=False).get("eos_token_id")
    return value if isinstance(value, list) else [value]


def _by_text(folder: Path) -> list[int]:
    config = read_json(folder / "tokenizer_config.json", required=False)
    end = config.get("eos_token")
    text = end.get("content") if isinstance(end, dict) else end
    if decoder := config.get("added_tokens_decoder"):
        return [int(id) for id, token in decoder.items() if token.get("content") == text]
    added = read_json(folder / "tokenizer.json", required=False).get("added_tokens", ()) if text else ()
    return [token["id"] for token in added if token.get("content") == text]
