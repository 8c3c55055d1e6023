"""Keeps file tools away from our own files."""

import os
from collections.abc import Iterable
from pathlib import Path

from afterword.locations import APP_NAME, Locations, chosen_settings
from afterword.store.keys.cache import runtime_folder


def own_places(locations: Locations) -> list[Path]:
    """Not the whole of AFTERWORD_HOME, which may hold other things."""
    settings = filter(None, (locations.settings, chosen_settings()))
    unlocked_key = [folder / APP_NAME] if (folder := runtime_folder()) else []
    return [locations.library.parent, locations.key.parent, *unlocked_key, *settings]


def spellings(paths: Iterable[Path]) -> list[Path]:
    """Each with its links followed and not. Hosts differ in whether `..` or a link comes first."""
    found = []
    for path in paths:
        plain = os.path.normpath(path.absolute())
        found += [plain, os.path.realpath(plain), os.path.realpath(path)]
    return [Path(each) for each in dict.fromkeys(found)]


def objection(given: str, cwd: Path, places: Iterable[Path], *, searches: bool) -> str | None:
    """Completes "Afterword blocked ...". A tool that `searches` reads all below the path."""
    if "\0" in given:
        return None
    expanded = Path.home() / given[2:] if given[:2] in ("~", "~/", "~\\") else given
    targets = _folded(spellings([cwd / given, cwd / expanded]))
    pairs = [(target, place) for place in _folded(spellings(places)) for target in targets]
    if any(target.is_relative_to(place) for target, place in pairs):
        return (
            "a file tool from its library, key, settings or plugin. Use the tools memory_recall "
            "and memory_remember, or ask the person to run `afterword config`."
        )
    if searches and any(place.is_relative_to(target) for target, place in pairs):
        return (
            "a search of a folder that holds its library, key, settings or plugin. Search a "
            "narrower folder, or use the tool memory_recall."
        )
    return None


def _folded(paths: list[Path]) -> list[Path]:
    """The file system may ignore case."""
    return [Path(str(path).lower()) for path in paths]
