"""Writes a package into a folder. It holds no paths, so it can be shared."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import metadata
from pathlib import Path

from afterword.errors import HostError
from afterword.hosts import file_transaction
from afterword.locations import APP_NAME, HOME_VARIABLE, XDG_VARIABLES


@dataclass(frozen=True)
class Package:
    """The result of writing a package."""

    folder: str
    files: tuple[str, ...]
    """The files that changed."""
    notes: tuple[str, ...]


def identity() -> dict[str, object]:
    """Return the fields by which a plugin's manifest names and describes it."""
    package_metadata = metadata(APP_NAME)
    return {
        "name": APP_NAME,
        "version": package_metadata["Version"],
        "description": package_metadata["Summary"],
        "license": package_metadata["License-Expression"],
        "keywords": ["memory", "mcp"],
    }


def server(*arguments: str) -> dict[str, object]:
    """Return the entry of the MCP server."""
    # A bare name needs no shell on any platform: on Windows it is afterword.exe, whereas a script
    # in the package would not start there, and `python3` is often missing.
    return {"type": "stdio", "command": APP_NAME, "args": ["mcp", *arguments]}


def write(folder: Path, contents: Mapping[str, object], manifest: str) -> Package:
    """Write texts and JSON values into a new or empty folder, or over an earlier package.

    `manifest` is the file by which that is recognized. Raises HostError.
    """
    folder = folder.expanduser().absolute()
    _require_empty_or_ours(folder, manifest)
    files = {
        folder / name: (x if isinstance(x, str) else json.dumps(x, indent=2) + "\n").encode()
        for name, x in contents.items()
    }
    warnings = []
    if not shutil.which(APP_NAME):
        warnings.append(f"The host starts `{APP_NAME}`, which is not on this PATH. Add its folder.")
    if variables := ", ".join(filter(os.environ.get, (HOME_VARIABLE, *XDG_VARIABLES))):
        warnings.append(f"The package holds no paths, so the host has to pass on {variables}.")
    return Package(str(folder), file_transaction.commit(files), tuple(warnings))


def _require_empty_or_ours(folder: Path, name: str) -> None:
    try:
        if not folder.exists() or {entry.name for entry in folder.iterdir()} <= {".git"}:
            return
        manifest = json.loads(file_transaction.read(folder / name) or b"{}")
    except OSError as error:
        raise HostError(f"Cannot use {folder}: {error.strerror}. Name another folder.") from error
    except ValueError:
        manifest = None
    if not (isinstance(manifest, dict) and manifest.get("name") == APP_NAME):
        raise HostError(f"{folder} holds other files. Name a new or empty folder.")
