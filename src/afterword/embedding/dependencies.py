"""Checks for the packages that semantic search needs, which some platforms lack."""

from importlib.util import find_spec

from afterword.errors import ModelError

PACKAGES = ("huggingface_hub", "numpy", "onnx", "onnxruntime", "tokenizers")
# Both libraries read these once, when first imported.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def runtime_available() -> bool:
    """Whether the packages are installed. Imports none of them."""
    return not _missing()


def require_runtime() -> None:
    """Raise `ModelError` unless the packages are installed."""
    if missing := _missing():
        raise ModelError(
            f"Recall by meaning needs packages that are not installed: {', '.join(missing)}. "
            "Install Afterword on a Python for which onnxruntime has a wheel, "
            "or set AFTERWORD_MODEL=none for keyword search only."
        )


def _missing() -> list[str]:
    return [package for package in PACKAGES if find_spec(package) is None]
