"""Stores each hook's latest failure for `status`, since a hook's exit status never shows one."""

from contextlib import suppress
from pathlib import Path

from afterword.files import make_private_folder, write_private
from afterword.locations import Locations
from afterword.records import now


def record(locations: Locations, host: str, event: str, cause: str) -> None:
    """Store a failure. `host` and `event` are known names, or empty. Raises OSError."""
    make_private_folder(locations.data_dir)
    make_private_folder(_folder(locations))
    label = " ".join(filter(None, [host, event])) or "hook"
    line = f"{label}, {now().astimezone():%Y-%m-%d %H:%M}: {cause}"
    write_private(_file(locations, host, event), line.encode(errors="replace"))


def clear(locations: Locations, host: str, event: str) -> None:
    """Clear the failure of this event, and those whose event or host could not be identified."""
    for key in ((host, event), (host, ""), ("", "")):
        with suppress(OSError):
            _file(locations, *key).unlink()


def clear_all(locations: Locations) -> None:
    for file in _folder(locations).glob("*.txt"):
        with suppress(OSError):
            file.unlink()


def latest_failures(locations: Locations) -> list[str]:
    failures = []
    for file in sorted(_folder(locations).glob("*.txt")):
        with suppress(OSError):
            failures.append(file.read_text(encoding="utf-8", errors="replace"))
    return failures


def _file(locations: Locations, host: str, event: str) -> Path:
    return _folder(locations) / f"{host or 'unknown'}-{event or 'unknown'}.txt"


def _folder(locations: Locations) -> Path:
    return locations.data_dir / "hook-faults"
