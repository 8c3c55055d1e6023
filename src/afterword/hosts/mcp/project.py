"""Determines the project folder of an MCP client."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from afterword.host_specs.registry import HOST_SPECS
from afterword.locations import plugin_folders


def find_project(explicit: Path | None, roots: Sequence[str]) -> Path | None:
    """Return the project folder, or None.

    The sources are, in order: `--project`, the client's roots, the host's variable, and the
    server's working directory. The first that names anything decides. If what it names is unusable
    there is no project, since the next source may well name another one.
    """
    if explicit is not None:
        return _usable_folder(explicit)
    names = filter(None, (spec.project_variable for spec in HOST_SPECS.values()))
    variable = next(filter(None, map(os.environ.get, names)), None)
    current = _usable_folder(Path(variable)) if variable else _working_directory()
    if not roots:
        return current
    folders = [
        folder for uri in roots if (path := _path_of(uri)) and (folder := _usable_folder(path))
    ]
    enclosing = (folder for folder in folders if current and current.is_relative_to(folder))
    return next(enclosing, folders[0] if folders else None)


def in_plugin_folder(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(each)) for each in plugin_folders().values())


def _usable_folder(path: Path) -> Path | None:
    try:
        folder = path.expanduser().resolve(strict=True)
    except (OSError, RuntimeError, ValueError):
        return None
    is_usable = folder.is_dir() and folder != folder.parent and not in_plugin_folder(folder)
    return folder if is_usable else None


def _working_directory() -> Path | None:
    """Return the working directory, if it can be a project.

    Terminal hosts start a server in the person's project; desktop hosts start it anywhere.
    """
    folder = None if plugin_folders() else _usable_folder(Path())
    if folder is None or Path.home().resolve().is_relative_to(folder):
        return None
    programs = ("SYSTEMROOT", "PROGRAMFILES")
    system = [Path(os.environ[name]) for name in programs if os.environ.get(name)]
    hosts = {spec.folder.path().resolve() for spec in HOST_SPECS.values()}
    is_package = all((folder / name).exists() for name in ("plugin.json", "mcp.json"))
    if is_package or folder in hosts or any(map(folder.is_relative_to, system)):
        return None
    return folder


def _path_of(uri: str) -> Path | None:
    from urllib.request import url2pathname  # It loads all of HTTP, and few clients have roots.

    parts = urlsplit(uri)
    if parts.scheme != "file":
        return None
    share = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
    return Path(url2pathname(share + parts.path))
