"""The `auto_inject` setting: writes a host's block once, and records that it did."""

import json
from pathlib import Path

from afterword import files
from afterword.errors import HostError
from afterword.hosts.instructions.edit import apply
from afterword.hosts.instructions.targets import Target
from afterword.locations import Locations
from afterword.records import now
from afterword.settings import Settings


def inject_once(target: Target, settings: Settings, locations: Locations) -> Path | None:
    """Write the block on first use, and return the file if it changed.

    A block that the person removes stays removed.
    """
    if not settings.auto_inject or _record_path(target, locations).exists():
        return None
    path = target.file()
    # A fallback file belongs to another host, and nobody asked for that one to change.
    if path is None or not target.is_present() or path.parent != target.folder:
        return None
    changed = apply(target.id, settings).changed
    record(target, locations, "injected")
    return path if changed else None


def record(target: Target, locations: Locations, action: str) -> None:
    path = _record_path(target, locations)
    entry = {"action": action, "file": str(target.file()), "time": now().isoformat()}
    try:
        files.make_private_folder(locations.data_dir)
        files.make_private_folder(path.parent)
        files.write_private(path, json.dumps(entry).encode())
    except OSError as error:
        raise HostError(f"Cannot write {path}: {error.strerror}. Check its folder.") from error


def read_record(target: Target, locations: Locations) -> object:
    try:
        return json.loads(_record_path(target, locations).read_bytes())
    except (OSError, ValueError):
        return None


def _record_path(target: Target, locations: Locations) -> Path:
    return locations.data_dir / "instructions" / f"{target.id}.json"
