"""Runs an installed model with ONNX Runtime. Only the worker subprocess imports this."""

import json
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnxruntime
import tokenizers

from afterword.embedding.file_reader import FileReader
from afterword.embedding.model_folder import EMBEDDINGS, GRAPH, PARAMETERS
from afterword.embedding.tokenizer import TextTokenizer
from afterword.embedding.weights import ITEM_BYTES, Floats, to_floats

_MASKED = np.float32(-1e9)

Cancellation: TypeAlias = onnxruntime.RunOptions
"""Setting its `terminate` stops the runs that were given it, at their next operator."""


class Cancelled(Exception):
    """A run was stopped through its `Cancellation`."""


class LoadedModel:
    """A model in memory. It lasts as long as the process. Thread-safe; each run takes one core."""

    def __init__(self, folder: Path) -> None:
        parameters = json.loads((folder / PARAMETERS).read_bytes())
        self._dtype: str = parameters["dtype"]
        self._row_bytes: int = parameters["width"] * ITEM_BYTES[self._dtype]
        self._local_window: int = parameters["reach"]
        self._max_tokens: int = parameters["max_tokens"]
        self._table = FileReader(folder / EMBEDDINGS)

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # The graph is written in fused operators already.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # A memory plan is kept for every input length, and ours all differ.
        options.enable_mem_pattern = False
        # An arena would keep the weights' unpacked copies for good.
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        self._session = onnxruntime.InferenceSession(
            folder / GRAPH, options, providers=["CPUExecutionProvider"]
        )
        tokenizers.set_max_threads(1)
        self._tokenizer = TextTokenizer(folder)

    def encode(self, text: str, max_tokens: int, cancellation: Cancellation | None = None) -> bytes:
        """Return the text's unit vector, as little-endian float32. Raises `Cancelled`.

        Texts run one at a time. On one core a padded batch gains little and takes more memory,
        and this way a vector never depends on the texts around it.
        """
        ids = self._tokenizer.ids(text, min(max_tokens, self._max_tokens))
        try:
            return self._embed(ids, cancellation).astype("<f4").tobytes()
        except Exception as error:  # onnxruntime's errors share no base.
            if cancellation is not None and cancellation.terminate:
                raise Cancelled from error
            raise

    def _embed(self, ids: list[int], cancellation: Cancellation | None) -> Floats:
        tokens = to_floats(b"".join(map(self._read_token_embedding, ids)), self._dtype).reshape(
            1, len(ids), -1
        )
        positions = np.arange(len(ids))
        is_distant = np.abs(positions[:, None] - positions) > self._local_window
        mask = np.where(is_distant, _MASKED, np.float32(0))
        inputs = {"tokens": tokens, "local_mask": mask[None, None]}
        (pooled,) = self._session.run(None, inputs, cancellation)
        length = np.linalg.norm(pooled)
        if not 0 < length < np.inf:
            raise ValueError("the model gave a vector without a direction")
        vector: Floats = pooled[0] / length
        return vector

    def _read_token_embedding(self, token: int) -> bytes:
        row = self._table.read(token * self._row_bytes, self._row_bytes)
        if len(row) != self._row_bytes:
            raise ValueError(f"the model has no embedding for token {token}")
        return row
