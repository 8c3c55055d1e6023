"""The embedding model: install it once, then turn texts into vectors in a child process.

Importing this package loads none of the numeric or network libraries.
"""

from afterword.recall.encoder.client import Encoder
from afterword.recall.encoder.install import install_model
from afterword.recall.encoder.installed import InstalledModel, find_model
from afterword.recall.encoder.runtime import runtime_available

__all__ = [
    "Encoder",
    "InstalledModel",
    "find_model",
    "install_model",
    "runtime_available",
]
