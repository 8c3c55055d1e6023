"""Applies patch layers as the Harness does, to find which of Afterword's rows it will load."""

from pathlib import Path

from afterword.hosts import file_transaction
from afterword.hosts.dsh import layout
from afterword.hosts.dsh.patch_file import PatchFile, Row


def profile_files(home: Path) -> list[PatchFile]:
    """Return the profiles' patch files that mention us. Errors in others are not ours to report."""
    marker = layout.ROW_ID.encode()
    paths = layout.profile_patch_paths(home)
    return [
        PatchFile.read(path) for path in paths if marker in (file_transaction.read(path) or b"")
    ]


def compose(*layers: PatchFile) -> list[Row]:
    """Return the inserted rows with overrides applied. Each affects only the last row before it."""
    rows: list[Row] = []
    for layer in layers:
        rows.extend(dict(row) for row in layer.inserted)
        if rows:
            for override in layer.overrides:
                rows[-1].update({key: override[key] for key in override if key != "name"})
    return rows


def config_of(row: Row) -> Row:
    config = row.get("config")
    return config if isinstance(config, dict) else {}


def settings_of(row: Row) -> object:
    return config_of(row).get("settings") or {}


def is_enabled(row: Row) -> bool:
    return row.get("disabled") is not True and config_of(row).get("enabled") is not False
