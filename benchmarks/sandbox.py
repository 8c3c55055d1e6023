"""The benchmarks' folders, and an environment that is isolated from the person's own."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / ".hosts" / "bench"
MODELS_CACHE = ROOT / ".hosts" / "models-cache"

NO_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "MEM0_TELEMETRY": "False",
    "ORT_DISABLE_TELEMETRY": "1",
}
_PERSONAL_PREFIXES = ("AFTERWORD_", "DSH_", "CLAUDE", "CODEX_", "XDG_", "GIT_")

Record = dict[str, Any]


class BenchmarkError(Exception):
    """A figure could not be measured, or would not mean what its row says."""


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield a temporary folder on disk. The system's may be in memory, where writes look fast."""
    (CACHE / "scratch").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE / "scratch") as folder:
        yield Path(folder)


def environment(home: Path) -> dict[str, str]:
    """This process's variables with another home, and without the person's settings."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(_PERSONAL_PREFIXES)}
    return kept | NO_TELEMETRY | dict.fromkeys(("HOME", "USERPROFILE"), str(home))


@contextmanager
def isolated(folder: Path, *, model: bool) -> Iterator[None]:
    """Make `folder` the home and the library's location, for this process and its children."""
    ours = {
        "AFTERWORD_HOME": str(folder / "afterword"),
        "XDG_CACHE_HOME": str(MODELS_CACHE),
        **({} if model else {"AFTERWORD_MODEL": "none"}),
    }
    with mock.patch.dict(os.environ, environment(folder) | ours, clear=True):
        yield


@contextmanager
def building(folder: Path) -> Iterator[None]:
    """Empty `folder`, and mark it as built only if the block succeeds."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    yield
    (folder / ".built").touch()


def is_built(folder: Path) -> bool:
    return (folder / ".built").exists()


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def read_records(path: Path) -> list[Record]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def write_records(path: Path, records: Iterable[Mapping[str, Any]]) -> Path:
    with path.open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps(record) + "\n" for record in records)
    return path


def note(progress: str) -> None:
    """Print a progress message."""
    print(progress, file=sys.stderr, flush=True)
