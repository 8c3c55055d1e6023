"""Finds the profiles to which `dsh plugin add` has added the package."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afterword.hosts import file_transaction
from afterword.hosts.dsh import layout
from afterword.hosts.dsh.patch_file import PatchFile, Row


@dataclass(frozen=True)
class InstalledPackage:
    """The npm package as one profile has it."""

    profile: str
    version: str | None
    """None if its files are missing."""
    row: Row


def find(home: Path) -> list[InstalledPackage]:
    """Return the package of each profile that has it.

    Raises HostError if a patch file that could override the row cannot be read.
    """
    return [
        InstalledPackage(path.parent.name, _version(path.parent), _row(home, path.parent))
        for path in sorted(home.glob("profiles/*/package.json"))
        if layout.PACKAGE in bundles(path.parent) or _lookup(path, "dependencies", layout.PACKAGE)
    ]


def bundles(profile: Path) -> list[str]:
    """The names of the packages that the profile loads."""
    names = _lookup(profile / "package.json", "dsh", "profile", "bundles")
    return [x for x in names if isinstance(x, str)] if isinstance(names, list) else []


def _version(profile: Path) -> str | None:
    folder = profile / "node_modules" / layout.PACKAGE
    version = _lookup(folder / "package.json", "version")
    return str(version) if version and (folder / layout.SHIM_ENTRY).is_file() else None


def _row(home: Path, profile: Path) -> Row:
    row: Row = {"id": layout.PACKAGE}
    for folder in (profile, home):
        for patch in PatchFile.read(folder / layout.PATCH_FILE).patches:
            if patch.get("id") == layout.PACKAGE and "insert" not in patch:
                row |= patch
    if layout.PACKAGE not in bundles(profile):
        # Its card is switched off in the Harness.
        row["disabled"] = True
    return row


def _lookup(path: Path, *keys: str) -> Any:
    """Return the value at `keys` in a JSON file, or None. The Harness reports a damaged profile."""
    try:
        value = json.loads(file_transaction.read(path) or b"")
        for key in keys:
            value = value[key]
    except (ValueError, LookupError, TypeError):
        return None
    return value
