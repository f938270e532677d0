"""Reads an encoder's settings from the files of transformers and sentence-transformers. It does not import torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from minutebook_engine.checkpoint.files import read_json
from minutebook_engine.messages import EngineError

FAMILIES = ("bert", "roberta", "xlm-roberta", "mpnet")

_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


@dataclass(frozen=True)
class EncoderConfig:
    task: Literal["embed", "rerank"]
    family: str
    vocabulary: int
    hidden: int
    mlp: int
    layers: int
    heads: int
    norm_epsilon: float
    positions: int
    first_position: int
    token_types: int
    longest_input: int
    """The most tokens that sentence-transformers lets the model read."""
    pooling: str = "mean"
    normalises: bool = False
    sigmoid: bool = False
    lower_case: bool = False
    prefix: str = ""

    @property
    def most_tokens(self) -> int:
        return self.positions - self.first_position


def read_encoder_config(folder: Path, task: Literal["embed", "rerank"]) -> EncoderConfig:
    config = read_json(folder / "config.json")
    if (family := config.get("model_type")) not in FAMILIES:
        raise EngineError(f"To {task}, the engine runs {', '.join(FAMILIES)} models, and this one is {family}.")
    if config.get("hidden_act", "gelu") != "gelu" or config.get("position_embedding_type", "absolute") != "absolute":
        raise EngineError("The engine runs only encoders that have GELU and absolute positions.")
    if is_reranker(config) != (task == "rerank"):
        kind, right = ("an embedding model", "embed") if task == "rerank" else ("a reranker", "rerank")
        raise EngineError(f'It is {kind}, so set task = "{right}".')
    try:
        return _read(folder, task, config)
    except (KeyError, TypeError, ValueError) as error:
        raise EngineError(f"The settings in {folder} lack a value, or have a wrong one: {error}.") from None


def is_reranker(config: dict[str, Any]) -> bool:
    return any(str(name).endswith("ForSequenceClassification") for name in config.get("architectures") or ())


def _read(folder: Path, task: Literal["embed", "rerank"], config: dict[str, Any]) -> EncoderConfig:
    own, tokenizer, library = (
        read_json(folder / f"{name}.json", required=False)
        for name in ("sentence_bert_config", "tokenizer_config", "config_sentence_transformers")
    )
    family, positions = config["model_type"], config["max_position_embeddings"]
    first_position = 0 if family == "bert" else config.get("pad_token_id", 1) + 1
    longest = own.get("max_seq_length") or tokenizer.get("model_max_length") or positions
    prefix = library["prompts"][name] if (name := library.get("default_prompt_name")) else ""
    return EncoderConfig(
        task=task,
        family=family,
        vocabulary=config["vocab_size"],
        hidden=config["hidden_size"],
        mlp=config["intermediate_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        norm_epsilon=config.get("layer_norm_eps", 1e-12),
        positions=positions,
        first_position=first_position,
        token_types=0 if family == "mpnet" else config.get("type_vocab_size", 2),
        longest_input=int(min(longest, positions - first_position)),
        lower_case=bool(own.get("do_lower_case")),
        prefix=prefix,
        **(_embedding(folder, has_prefix=bool(prefix)) if task == "embed" else _scoring(config, library)),
    )


def _embedding(folder: Path, *, has_prefix: bool) -> dict[str, Any]:
    modules = read_modules(folder)
    if unknown := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise EngineError(f"The engine cannot run this checkpoint's {min(unknown)} module.")
    pooling = read_json(folder / modules["Pooling"] / "config.json") if "Pooling" in modules else {}
    flags = [name.removeprefix("pooling_mode_") for name, on in pooling.items() if "_mode_" in name and on]
    mode = pooling.get("pooling_mode") or "+".join(_POOLINGS.get(flag, flag) for flag in flags) or "mean"
    if mode not in _POOLINGS.values() or (has_prefix and pooling.get("include_prompt") is False):
        raise EngineError("The engine pools a whole input by mean, cls or max, and this checkpoint asks otherwise.")
    return {"pooling": mode, "normalises": "Normalize" in modules}


def read_modules(folder: Path) -> dict[str, str]:
    """Returns the folder of each sentence-transformers module, by its class's name."""
    if not (path := folder / "modules.json").is_file():
        return {}
    try:
        return {each["type"].rpartition(".")[2]: each["path"] for each in json.loads(path.read_bytes())}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise EngineError(f"Cannot read {path}: it is not a list of modules.") from None


def _scoring(config: dict[str, Any], library: dict[str, Any]) -> dict[str, Any]:
    if len(config.get("id2label") or "ab") != 1:
        raise EngineError("A reranker gives one score, and this checkpoint has several labels.")
    named = (
        library.get("activation_fn")
        or config.get("sentence_transformers", {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
    )
    if (activation := (named or "Sigmoid").rpartition(".")[2]) not in ("Sigmoid", "Identity"):
        raise EngineError(f"The engine cannot apply this checkpoint's {activation} to its scores.")
    return {"sigmoid": activation == "Sigmoid"}
