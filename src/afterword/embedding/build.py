"""Converts a model's source folder into the files that the encoder loads."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from afterword.embedding import model_folder
from afterword.embedding.architecture import (
    TOKENIZER,
    WEIGHTS,
    Architecture,
    read_architecture,
)
from afterword.embedding.onnx_graph import build_graph
from afterword.embedding.protocol import MAX_TOKENS
from afterword.embedding.tokenizer import write_tokenizer
from afterword.embedding.weights import SafetensorsFile
from afterword.errors import ModelError


def build_model(name: str, source: Path, folder: Path) -> model_folder.InstalledModel:
    """Build the model in the empty `folder`.

    Each weight goes into the ONNX graph or the token embedding table, never both.
    """
    architecture = read_architecture(source)
    weights = SafetensorsFile(source / WEIGHTS)
    max_tokens = min(architecture.positions, MAX_TOKENS)

    table, dtype = weights.raw(
        "embeddings.tok_embeddings.weight", architecture.vocabulary, architecture.width
    )
    (folder / model_folder.EMBEDDINGS).write_bytes(table)
    del table
    (folder / model_folder.GRAPH).write_bytes(build_graph(architecture, weights, max_tokens))
    parameters = {
        "dtype": dtype,
        "width": architecture.width,
        "reach": architecture.reach,
        "max_tokens": max_tokens,
    }
    (folder / model_folder.PARAMETERS).write_text(json.dumps(parameters), encoding="utf-8")
    try:
        write_tokenizer(source / TOKENIZER, folder)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"The model's {TOKENIZER} is damaged or truncated ({error}). Fetch the model again."
        ) from error
    return model_folder.InstalledModel(
        name, _model_id(source, architecture), folder, architecture.width
    )


def _model_id(source: Path, architecture: Architecture) -> str:
    # From the inputs, not the built files, so that it is the same on every machine.
    digest = hashlib.sha256(
        json.dumps([model_folder.BUILDER_VERSION, asdict(architecture)]).encode()
    )
    for name in (WEIGHTS, TOKENIZER):
        with (source / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[: model_folder.ID_LENGTH]
