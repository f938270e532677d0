"""Finds a checkpoint, and reads the parts of it that concern text."""

from dataclasses import dataclass
from pathlib import Path

from minutebook_engine.checkpoint.config import read_config
from minutebook_engine.checkpoint.files import read_json
from minutebook_engine.encoder.config import FAMILIES, is_reranker, read_encoder_config
from minutebook_engine.messages import EngineError
from minutebook_events.base import JsonObject
from minutebook_settings import ConfigError
from minutebook_settings.models import LocalModel, Task
from minutebook_worker.engines.local.hub import HubRepository

_WEIGHTS = "model.safetensors"
_WEIGHTS_INDEX = "model.safetensors.index.json"
_MODULES = "modules.json"
_TEXT_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
    _MODULES,
)


@dataclass(frozen=True)
class CheckpointFiles:
    name: str
    folder: Path
    revision: str | None = None
    task: Task = "chat"

    def json(self, file: str) -> JsonObject:
        return read_json(self.folder / file, required=False)

    def template_source(self) -> str:
        if (file := self.folder / "chat_template.jinja").is_file():
            return file.read_text(encoding="utf-8", errors="replace")
        source = (self.json("chat_template.json") | self.json("tokenizer_config.json")).get("chat_template")
        if isinstance(source, list):
            source = _one_of_several({each.get("name"): each.get("template") for each in source})
        if not source or not isinstance(source, str):
            raise ConfigError(f"The checkpoint {self.name} has no chat template. Choose one that is tuned for chat.")
        return source

    def named_tokens(self) -> dict[str, str]:
        """`bos_token` and its like, which templates read."""
        config = self.json("special_tokens_map.json") | self.json("tokenizer_config.json")
        texts = {key: value.get("content") if isinstance(value, dict) else value for key, value in config.items()}
        return {key: text for key, text in texts.items() if key.endswith("_token") and isinstance(text, str)}

    def check_config(self) -> None:
        if self.task != "chat":
            read_encoder_config(self.folder, self.task)
        elif (config := self.json("config.json")).get("model_type") in FAMILIES:
            task = "rerank" if is_reranker(config) else "embed"
            raise ConfigError(f'The checkpoint {self.name} cannot chat. Give it a [models] table with task = "{task}".')
        else:
            read_config(self.folder)

    def check_all_but_weights(self) -> None:
        self.check_config()
        if not (self.folder / "tokenizer.json").is_file():
            raise ConfigError(f"The checkpoint {self.name} has no tokenizer.json.")
        if self.task == "chat":
            self.template_source()

    def weight_files(self) -> list[str]:
        shards = self.json(_WEIGHTS_INDEX).get("weight_map")
        return sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else [_WEIGHTS]


def find_checkpoint(model: LocalModel) -> CheckpointFiles:
    """Blocks while it downloads. Raises ConfigError, or EngineError for a model that the engine cannot run."""
    folder = Path(model.checkpoint).expanduser()
    if folder.is_dir():
        checkpoint = CheckpointFiles(model.checkpoint, folder.absolute(), task=model.task)
        checkpoint.check_all_but_weights()
        return checkpoint
    if model.checkpoint.startswith(("/", ".", "~")):
        raise ConfigError(f"The checkpoint folder {model.checkpoint} does not exist.")
    repository = HubRepository(model.checkpoint, model.revision)
    return _cached(model.checkpoint, model.task, repository) or _downloaded(model.checkpoint, model.task, repository)


def _cached(name: str, task: Task, repository: HubRepository) -> CheckpointFiles | None:
    """Returns the cached checkpoint if it is complete. The weights are fetched last, so they are the test of that."""
    if (folder := repository.cached_folder()) is None:
        return None
    if task == "embed" and not (folder / _MODULES).is_file():
        return None  # transformers caches the weights without it, and it says how vectors are made.
    checkpoint = CheckpointFiles(name, folder, folder.name, task)
    try:
        checkpoint.check_all_but_weights()
        return checkpoint if all((folder / file).is_file() for file in checkpoint.weight_files()) else None
    except (ConfigError, EngineError):
        return None


def _downloaded(name: str, task: Task, repository: HubRepository) -> CheckpointFiles:
    files = repository.files()
    if "config.json" not in files:
        raise ConfigError(f"The checkpoint {name} has no config.json. The local engine needs transformers' layout.")
    folder = repository.fetch("config.json").parent
    checkpoint = CheckpointFiles(name, folder, folder.name, task)
    if task == "chat":
        checkpoint.check_config()
    pinned = HubRepository(name, checkpoint.revision)
    for file in sorted(files.intersection((*_TEXT_FILES, _WEIGHTS_INDEX))):
        pinned.fetch(file)
    checkpoint.check_all_but_weights()
    if not files.issuperset(checkpoint.weight_files()):
        raise ConfigError(f"The checkpoint {name} has no weights in the safetensors format.")
    for file in checkpoint.weight_files():
        pinned.fetch(file)
    return checkpoint


def _one_of_several(sources: JsonObject) -> object:
    """Combines a checkpoint's templates into one. Some keep a second template for chats that have tools."""
    if "default" in sources and "tool_use" in sources:
        return f"{{% if tools %}}{sources['tool_use']}{{% else %}}{sources['default']}{{% endif %}}"
    return sources.get("default") or sources.get("tool_use")
