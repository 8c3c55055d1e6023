"""Works out which of Afterword's rows the Harness will load, as it does from its patch layers."""

from pathlib import Path

from afterword.hosts import file_transaction
from afterword.hosts.dsh import layout
from afterword.hosts.dsh.patch_file import PatchFile, Row


def profile_files(home: Path) -> list[PatchFile]:
    """The profiles' patch files that mention us. A fault in another one is not ours to report."""
    marker = layout.ROW_ID.encode()
    paths = layout.profile_patch_paths(home)
    return [
        PatchFile.read(path) for path in paths if marker in (file_transaction.read(path) or b"")
    ]


def compose(*layers: PatchFile) -> list[Row]:
    """The inserted rows with their overrides, which reach only the last row before them."""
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
