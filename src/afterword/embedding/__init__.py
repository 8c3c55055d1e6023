"""The embedding model: its installation, and inference in a worker subprocess.

Importing this package loads none of the numeric or network libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from afterword.embedding.dependencies import runtime_available
from afterword.embedding.model_folder import InstalledModel, find_model

if TYPE_CHECKING:
    from afterword.embedding.encoder import Encoder
    from afterword.embedding.install import install_model

__all__ = [
    "Encoder",
    "InstalledModel",
    "find_model",
    "install_model",
    "runtime_available",
]

_ON_DEMAND = {"Encoder": "encoder", "install_model": "install"}


def __getattr__(name: str) -> object:
    # Lazy, since a hook imports this package but neither starts nor installs a model.
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
