"""Parses a ModernBERT's hyperparameters from the configuration files of its source folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afterword.errors import ModelError
from afterword.settings import DEFAULT_MODEL

CONFIG = "config.json"
POOLING = "1_Pooling/config.json"  # Optional; written by sentence-transformers.
TOKENIZER = "tokenizer.json"
WEIGHTS = "model.safetensors"

_POOLING_MODES = {"cls_token": "cls", "mean_tokens": "mean"}


@dataclass(frozen=True)
class Architecture:
    """The hyperparameters that determine the vectors, besides the weights and the tokenizer."""

    vocabulary: int
    width: int
    inner_width: int
    heads: int
    positions: int
    local_layers: tuple[bool, ...]
    reach: int  # The local attention window, in tokens on each side.
    local_theta: float
    global_theta: float
    epsilon: float
    activation: str
    pooling: str


def read_architecture(source: Path) -> Architecture:
    """Parse the configuration. Raises `ModelError` unless it is a supported ModernBERT."""
    try:
        config = json.loads((source / CONFIG).read_bytes())
        kinds = config.get("architectures") or ["ModernBertModel"]
        if config.get("model_type") != "modernbert" or "ModernBertModel" not in kinds:
            found = config.get("architectures") or config.get("model_type")
            raise _unsupported(f"it is not a ModernBERT embedding model ({CONFIG} says {found})")
        architecture = Architecture(
            vocabulary=int(config["vocab_size"]),
            width=int(config["hidden_size"]),
            inner_width=int(config["intermediate_size"]),
            heads=int(config["num_attention_heads"]),
            positions=int(config["max_position_embeddings"]),
            local_layers=_local_layers(config),
            reach=int(config["local_attention"]) // 2,
            local_theta=_rope_theta(config, "sliding_attention", "local_rope_theta"),
            global_theta=_rope_theta(config, "full_attention", "global_rope_theta"),
            epsilon=float(config.get("norm_eps", 1e-5)),
            activation=str(config.get("hidden_activation", "gelu")),
            pooling=_pooling(source, config),
        )
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"The model's {CONFIG} is damaged or incomplete ({error!r}). Fetch the model again."
        ) from error
    if architecture.activation not in ("gelu", "silu"):
        raise _unsupported(f"its activation is {architecture.activation}, not gelu or silu")
    if architecture.pooling not in _POOLING_MODES.values():
        raise _unsupported(f"its pooling is {architecture.pooling}, not cls or mean")
    if (
        not architecture.local_layers
        or architecture.heads < 1
        or architecture.width % (2 * architecture.heads)
    ):
        raise _unsupported("its numbers of layers, heads and dimensions do not fit together")
    return architecture


def _local_layers(config: dict[str, Any]) -> tuple[bool, ...]:
    if kinds := config.get("layer_types"):
        return tuple(kind == "sliding_attention" for kind in kinds)
    every = config["global_attn_every_n_layers"]
    return tuple(layer % every != 0 for layer in range(config["num_hidden_layers"]))


def _rope_theta(config: dict[str, Any], layer_type: str, older_key: str) -> float:
    if parameters := config.get("rope_parameters"):
        if parameters[layer_type].get("rope_type", "default") != "default":
            raise _unsupported("it scales its rotary positions")
        return float(parameters[layer_type]["rope_theta"])
    return float(config.get(older_key) or config["global_rope_theta"])


def _pooling(source: Path, config: dict[str, Any]) -> str:
    if not (source / POOLING).exists():
        return str(config.get("classifier_pooling", "cls"))
    pooling = json.loads((source / POOLING).read_bytes())
    if "pooling_mode" in pooling:
        return str(pooling["pooling_mode"])
    modes = [
        key.removeprefix("pooling_mode_")
        for key, chosen in pooling.items()
        if key.startswith("pooling_mode_") and chosen
    ]
    return "+".join(_POOLING_MODES.get(mode, mode) for mode in modes)


def _unsupported(reason: str) -> ModelError:
    return ModelError(f"Afterword cannot run this model: {reason}. Choose {DEFAULT_MODEL}.")
