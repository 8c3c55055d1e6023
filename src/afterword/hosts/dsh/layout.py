"""File and folder names in a Harness home and in the shim's bundle."""

import os
import re
from pathlib import Path

from afterword.errors import HostError
from afterword.host_specs.dsh import FOLDER_VARIABLE, SPEC
from afterword.hosts.launch import absolute

ROW_ID = "afterword"
PACKAGE = "dsh-afterword"
"""The npm package's name, and the id of its row."""
BUNDLE = Path(__file__).with_name("bundle")
PATCH_FILE = "cordis.patch.yml"
SHIM_FOLDER = "afterword-plugin"
SHIM_ENTRY = "index.js"
MANIFEST_FILE = "manifest.json"


def find_home() -> Path | None:
    """DSH_HOME, or else the Harness's default folder if that exists."""
    configured = os.environ.get(FOLDER_VARIABLE, "")
    if configured.strip():
        return absolute(configured)
    default = Path.home() / SPEC.folder.default
    return default if default.is_dir() else None


def patch_path(home: Path, profile: str | None) -> Path:
    """The profile's patch file; for None, the one that is applied after it in every profile."""
    if profile is None:
        return home / PATCH_FILE
    if profile == "node_modules" or not re.fullmatch(r"\w([\w .@+-]{0,98}[\w@+-])?", profile):
        raise HostError(
            f"{profile!r} is not a profile name. Give a name such as web, headless or sdk."
        )
    return home / "profiles" / profile / PATCH_FILE


def profile_patch_paths(home: Path) -> list[Path]:
    return sorted(home.glob(f"profiles/*/{PATCH_FILE}"))


def bundle_files() -> dict[str, bytes]:
    """The shim as this release ships it, by relative path."""
    return {x.relative_to(BUNDLE).as_posix(): x.read_bytes() for x in shim_paths(BUNDLE)}


def installed_files() -> dict[str, bytes]:
    """The shim under a package name of its own, since a profile can have the package as well.

    The web profile does not start if two rows bring a browser module of the same name.
    """
    contents = bundle_files()
    for name in ("package.json", "client.js"):
        contents[name] = contents[name].replace(PACKAGE.encode(), SHIM_FOLDER.encode())
    return contents


def shim_paths(folder: Path) -> list[Path]:
    patterns = ("*.js", "*.json", "section/*.js", "section/*.css")
    return sorted(path for pattern in patterns for path in folder.glob(pattern))
