"""Tools whose storage cannot be read directly, so the person has to export from them first."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from afterword.importers import parsing
from afterword.importers.predecessors import missher


@dataclass(frozen=True)
class ManualExport:
    """A tool that needs a manual export, with the instructions that `setup` shows."""

    title: str
    """The tool's name, which is also that of its Harness plugin, if it has one."""
    how: str
    file: str
    """The export's file name, as shown in the suggested import command."""
    is_installed: Callable[[], bool] = bool
    redundant_with: str | None = None
    """The title of a format that contains the same data, and so makes the export unnecessary."""


def _has_respire() -> bool:
    return (Path.home() / ".rsrs").is_dir() or shutil.which("rsrs") is not None


def _has_mem0() -> bool:
    return any(map(Path.is_dir, [*parsing.env_path("MEM0_DIR"), Path.home() / ".mem0"]))


MANUAL_EXPORTS = (
    ManualExport("Respire", "run `rsrs export respire.json`", "respire.json", _has_respire),
    ManualExport(
        "mem0",
        "run /mem0:export in its editor plugin, or save what `get_all()` returns as JSON, with a "
        "`top_k` that covers all memories",
        "FILE",
        _has_mem0,
    ),
    ManualExport(
        "Missher",
        "export each project in the Harness, under Settings → Super Memory",
        "FILE",
        redundant_with=missher.DATABASE.title,
    ),
)
