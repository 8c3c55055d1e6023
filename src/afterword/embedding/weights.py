"""Reads tensors from a safetensors file. That format's own library has no bfloat16 for NumPy."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from afterword.errors import ModelError

Floats = NDArray[np.float32]

ITEM_BYTES = {"BF16": 2, "F16": 2, "F32": 4}
_MAX_HEADER_BYTES = 1 << 24


def to_floats(raw: bytes, dtype: str) -> Floats:
    """Widen stored numbers to a flat float32 array."""
    if dtype == "BF16":
        # A bfloat16 is the upper half of a float32.
        return (np.frombuffer(raw, "<u2").astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(raw, f"<f{ITEM_BYTES[dtype]}").astype(np.float32)


class SafetensorsFile:
    """The tensors of a safetensors file.

    Raises `ModelError` if one is missing, truncated or of the wrong shape.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = file.read(min(length, _MAX_HEADER_BYTES))
        try:
            self._entries = dict(json.loads(header))
        except (TypeError, ValueError) as error:
            raise self._damaged("it is truncated or not a safetensors file") from error
        self._start = 8 + length

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def floats(self, name: str, *shape: int) -> Floats:
        """The tensor as float32."""
        values = to_floats(*self.raw(name, *shape)).reshape(shape)
        if not np.isfinite(values).all():
            raise self._damaged(f"{name} holds values that are not numbers")
        return values

    def raw(self, name: str, *shape: int) -> tuple[bytes, str]:
        """The tensor's bytes as stored, and their type."""
        match self._entries.get(name):
            case {"dtype": str(dtype), "shape": found, "data_offsets": [int(begin), _]} if (
                dtype in ITEM_BYTES and found == list(shape)
            ):
                size = math.prod(shape) * ITEM_BYTES[dtype]
            case _:
                raise self._damaged(f"it has no float tensor {name} of shape {list(shape)}")
        if not 0 <= begin <= self._path.stat().st_size - self._start - size:
            raise self._damaged("it is truncated")
        with self._path.open("rb") as file:
            file.seek(self._start + begin)
            return file.read(size), dtype

    def _damaged(self, reason: str) -> ModelError:
        return ModelError(f"Cannot use {self._path.name}: {reason}. Fetch the model again.")
