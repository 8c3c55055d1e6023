"""The paths that the guard protects in the Harness, and the notice for when it cannot run."""

from contextlib import suppress
from pathlib import Path

from afterword.agent.guard.paths import own_paths
from afterword.agent.notices import Notice
from afterword.hosts.dsh import layout
from afterword.locations import Locations

NO_GUARD = Notice.of(
    "Memory: read-only",
    "This Harness has no `tools.guard`, so Afterword cannot check tool calls and stores nothing. "
    "Recall works. The person can upgrade the Harness, or save with `afterword remember`.",
)


def static_protected_paths(locations: Locations) -> list[Path]:
    """Return the protected paths that installing does not change, to keep install idempotent."""
    paths = own_paths(locations)
    if home := layout.find_home():
        paths += [home / layout.SHIM_FOLDER, layout.patch_path(home, None)]
    return paths


def protected_paths(locations: Locations) -> list[Path]:
    """Return our own files, the plugin, and the patch files that have or can override its row."""
    paths = static_protected_paths(locations)
    if home := layout.find_home():
        for package in sorted(home.glob(f"profiles/*/node_modules/{layout.PACKAGE}")):
            paths += [package, package.parents[1] / layout.PATCH_FILE]
        for path in layout.profile_patch_paths(home):
            with suppress(OSError):
                if layout.ROW_ID.encode() in path.read_bytes():
                    paths.append(path)
    return paths
