"""Keeps each hook's latest fault for `status`, since a hook's exit status can never show one."""

from contextlib import suppress
from pathlib import Path

from afterword.files import make_private_folder, write_private
from afterword.locations import Locations
from afterword.records import now


def record(locations: Locations, host: str, event: str, cause: str) -> None:
    """`host` and `event` are known names, or empty. Raises OSError."""
    make_private_folder(locations.data_dir)
    make_private_folder(_folder(locations))
    who = " ".join(filter(None, [host, event])) or "hook"
    line = f"{who}, {now().astimezone():%Y-%m-%d %H:%M}: {cause}"
    write_private(_file(locations, host, event), line.encode(errors="replace"))


def clear(locations: Locations, host: str, event: str) -> None:
    """A success ends the fault of its own event, and those of events that could not be told."""
    for key in ((host, event), (host, ""), ("", "")):
        with suppress(OSError):
            _file(locations, *key).unlink()


def clear_all(locations: Locations) -> None:
    for file in _folder(locations).glob("*.txt"):
        with suppress(OSError):
            file.unlink()


def latest_faults(locations: Locations) -> list[str]:
    faults = []
    for file in sorted(_folder(locations).glob("*.txt")):
        with suppress(OSError):
            faults.append(file.read_text(encoding="utf-8", errors="replace"))
    return faults


def _file(locations: Locations, host: str, event: str) -> Path:
    return _folder(locations) / f"{host or 'unknown'}-{event or 'unknown'}.txt"


def _folder(locations: Locations) -> Path:
    return locations.data_dir / "hook-faults"
