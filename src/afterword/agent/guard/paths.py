"""Blocks file tools from reaching Afterword's own files."""

import os
from collections.abc import Iterable
from pathlib import Path

from afterword.locations import APP_NAME, Locations, settings_override_path
from afterword.store.keys.cache import runtime_folder


def own_paths(locations: Locations) -> list[Path]:
    """Return the paths of the library, key, key cache and settings.

    Not the whole of AFTERWORD_HOME, which may contain other things.
    """
    settings = filter(None, (locations.settings, settings_override_path()))
    unlocked_key = [folder / APP_NAME] if (folder := runtime_folder()) else []
    return [locations.library.parent, locations.key.parent, *unlocked_key, *settings]


def path_variants(paths: Iterable[Path]) -> list[Path]:
    """Return each path normalized, with and without its symlinks resolved.

    Hosts differ in whether they resolve `..` or a symlink first.
    """
    variants = []
    for path in paths:
        normalized = os.path.normpath(path.absolute())
        variants += [normalized, os.path.realpath(normalized), os.path.realpath(path)]
    return [Path(each) for each in dict.fromkeys(variants)]


def denial_reason(
    path_text: str, cwd: Path, protected: Iterable[Path], *, is_recursive: bool
) -> str | None:
    """Return why a file tool may not use this path, or None if it may.

    The reason completes "Afterword blocked ...". A recursive use reaches everything below the path.
    """
    if "\0" in path_text:
        return None
    expanded = Path.home() / path_text[2:] if path_text[:2] in ("~", "~/", "~\\") else path_text
    targets = _lowercase(path_variants([cwd / path_text, cwd / expanded]))
    pairs = [(target, root) for root in _lowercase(path_variants(protected)) for target in targets]
    if any(target.is_relative_to(root) for target, root in pairs):
        return (
            "access to its library, key, settings or plugin. Use the tools memory_recall "
            "and memory_remember, or ask the person to run `afterword config`."
        )
    if is_recursive and any(root.is_relative_to(target) for target, root in pairs):
        return (
            "a search, copy or removal of a folder that holds its library, key, settings or "
            "plugin. Name a narrower folder, or use the tool memory_recall."
        )
    return None


def _lowercase(paths: list[Path]) -> list[Path]:
    """Lowercase the paths, since the file system may ignore case."""
    return [Path(str(path).lower()) for path in paths]
