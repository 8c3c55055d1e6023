"""The embedding model, with a disk cache and synthetic vectors for work that is not timed."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from unittest import mock

import numpy as np

from afterword.embedding import Encoder, InstalledModel, install_model
from afterword.settings import DEFAULT_MODEL
from benchmarks import sandbox

_WAIT_SECONDS = 600
_ANCHOR_TOKENS = 128
# Shares of two real vectors and of noise. Their squares add up to 1, which keeps the spread real.
_MIX = (0.6, 0.48, 0.64)


@cache
def model() -> InstalledModel:
    """The default model, in the folder that the tests use too."""
    with mock.patch.dict(os.environ, HF_HOME=str(sandbox.MODELS_CACHE / "huggingface")):
        return install_model(DEFAULT_MODEL, sandbox.MODELS_CACHE / "afterword" / "models")


@contextmanager
def encoding_with(encode: Callable[..., list[bytes]]) -> Iterator[None]:
    """Replace `Encoder.encode` within the block, and send the queries through it too."""

    def submit(encoder: Encoder, text: str, **limits: float) -> Callable[[], bytes]:
        return lambda: encode(encoder, [text], **limits)[0]

    with mock.patch.multiple(Encoder, encode=encode, submit=submit):
        yield


@contextmanager
def remembered() -> Iterator[None]:
    """Cache the encoder's results on disk within the block."""
    encode, model_id = Encoder.encode, model().id
    sandbox.CACHE.mkdir(parents=True, exist_ok=True)
    file = sandbox.CACHE / "vectors.db"
    cached = sqlite3.connect(file, timeout=60, isolation_level=None, check_same_thread=False)

    def lookup(key: bytes) -> bytes | None:
        row = cached.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone()
        return row and row[0]

    def each(encoder: Encoder, texts: Sequence[str], *, max_tokens: int, **_: float) -> list[bytes]:
        keys = {
            x: hashlib.sha256(f"{model_id}\n{max_tokens}\n{x}".encode()).digest() for x in texts
        }
        missing = [text for text, key in keys.items() if not lookup(key)]
        fresh = encode(encoder, missing, max_tokens=max_tokens, timeout=_WAIT_SECONDS)
        rows = zip(map(keys.get, missing), fresh, strict=True)
        cached.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return [lookup(keys[text]) for text in texts]

    with closing(cached), encoding_with(each):
        cached.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
        )
        yield


def real_vectors(texts: Sequence[str]) -> np.ndarray:
    with closing(Encoder(model())) as encoder:
        vectors = encoder.encode(texts, max_tokens=_ANCHOR_TOKENS, timeout=_WAIT_SECONDS)
    return np.frombuffer(b"".join(vectors), "<f4").reshape(len(texts), -1)


class Mixer:
    """Generates unit vectors that are as close to each other as the real `anchors` are."""

    def __init__(self, anchors: np.ndarray) -> None:
        self._centre = anchors.mean(axis=0)
        self._offsets = anchors - self._centre
        self._spread = self._offsets.std(axis=0)
        self._rng = np.random.default_rng(0)

    def vector(self) -> bytes:
        first, second = self._offsets[self._rng.integers(len(self._offsets), size=2)]
        noise = self._rng.standard_normal(len(self._centre)) * self._spread
        mixed = self._centre + _MIX[0] * first + _MIX[1] * second + _MIX[2] * noise
        return (mixed / np.linalg.norm(mixed)).astype("<f4").tobytes()

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        """Replace the encoder's results with synthetic vectors within the block."""

        def each(_encoder: Encoder, texts: Sequence[str], **_: float) -> list[bytes]:
            return [self.vector() for _ in texts]

        with encoding_with(each):
            yield
