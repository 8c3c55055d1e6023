"""Chooses a process's encoder: its own worker, a shared one, or a socket client."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, Protocol

from afterword.embedding.model_folder import InstalledModel
from afterword.embedding.socket_path import SocketAddress

EncoderMode = Literal["own", "share", "connect"]
"""A command loads its own model, engines share one, and a hook only connects to an engine's."""


class AnyEncoder(Protocol):
    """The interface of all encoders. `Encoder` documents the methods."""

    @property
    def ready(self) -> bool: ...

    def start(self) -> None: ...

    def encode(self, texts: Sequence[str], *, max_tokens: int, timeout: float) -> list[bytes]: ...

    def submit(self, text: str, *, max_tokens: int, timeout: float) -> Callable[[], bytes]: ...

    def close(self) -> None: ...


def open_encoder(
    model: InstalledModel, use: EncoderMode, sockets: Path, *, idle_seconds: float
) -> AnyEncoder:
    address = SocketAddress.of(model, sockets)
    if use == "connect":
        from afterword.embedding.socket_client import EmbeddingClient

        return EmbeddingClient(address, model.dimensions)
    if use == "share" and address:
        from afterword.embedding.shared import SharedEncoder

        return SharedEncoder(model, address, idle_seconds=idle_seconds)
    from afterword.embedding.encoder import Encoder

    return Encoder(model, idle_seconds=idle_seconds)
