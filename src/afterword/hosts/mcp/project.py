"""Decides which folder a client is working in."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from afterword.hosts.instructions import TARGETS
from afterword.locations import plugin_folders

HOST_VARIABLE = "CLAUDE_PROJECT_DIR"


def find_project(given: Path | None, roots: Sequence[str]) -> Path | None:
    """`--project`, the client's roots, the host's variable, or where the server was started.

    The first source that names anything decides. If what it names is unusable there is no project,
    since the next source may well name another one.
    """
    if given is not None:
        return _usable(given)
    variable = os.environ.get(HOST_VARIABLE)
    here = _usable(Path(variable)) if variable else _started_in()
    if not roots:
        return here
    folders = [folder for uri in roots if (path := _path_of(uri)) and (folder := _usable(path))]
    around = (folder for folder in folders if here and here.is_relative_to(folder))
    return next(around, folders[0] if folders else None)


def in_plugin_folder(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(each)) for each in plugin_folders().values())


def _usable(path: Path) -> Path | None:
    try:
        folder = path.expanduser().resolve(strict=True)
    except (OSError, RuntimeError, ValueError):
        return None
    is_usable = folder.is_dir() and folder != folder.parent and not in_plugin_folder(folder)
    return folder if is_usable else None


def _started_in() -> Path | None:
    """Terminal hosts start a server in the person's project; desktop ones, wherever they are."""
    folder = None if plugin_folders() else _usable(Path())
    if folder is None or Path.home().resolve().is_relative_to(folder):
        return None
    programs = ("SYSTEMROOT", "PROGRAMFILES")
    system = [Path(os.environ[name]) for name in programs if os.environ.get(name)]
    hosts = {target.folder.resolve() for target in TARGETS.values()}
    is_package = all((folder / name).exists() for name in ("plugin.json", "mcp.json"))
    if is_package or folder in hosts or any(map(folder.is_relative_to, system)):
        return None
    return folder


def _path_of(uri: str) -> Path | None:
    parts = urlsplit(uri)
    if parts.scheme != "file":
        return None
    share = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
    return Path(url2pathname(share + parts.path))
