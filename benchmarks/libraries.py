"""Builds libraries through the public API."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import afterword
from afterword.api.library import Library
from benchmarks import sandbox, vectors
from benchmarks.sandbox import BenchmarkError, Record
from benchmarks.workload import SUBJECTS, Size, Workload

# Every library has this one project, so a copy of a library works anywhere.
PROJECT = sandbox.CACHE
ANCHORS = 300

_SOURCE = Path(afterword.__file__).parent
_FORMAT_SOURCES = ("store/**/*.py", "text/*.py", "text/*.txt", "recall/vectors*.py")


@contextmanager
def holding(records: Iterable[Record], *, model: bool) -> Iterator[Library]:
    """Yield a temporary library that contains the records."""
    with (
        sandbox.scratch() as folder,
        sandbox.isolated(folder, model=model),
        afterword.open(PROJECT) as library,
    ):
        load(library, records)
        if model:
            require_vectors(library)
        yield library


@contextmanager
def copy_of(built: Path, *, model: bool) -> Iterator[None]:
    """Point the environment at a copy of a built library, since measuring writes to it."""
    with sandbox.scratch() as folder:
        shutil.copytree(built, folder, dirs_exist_ok=True)
        with sandbox.isolated(folder, model=model):
            yield


def load(library: Library, records: Iterable[Record]) -> None:
    with sandbox.scratch() as folder:
        file = sandbox.write_records(folder / "records.jsonl", records)
        if not file.stat().st_size:
            return
        report = library.import_file(file)
    if report.warning or (report.failed and not report.imported):
        raise BenchmarkError(f"The import went wrong: {report}")
    if report.failed:
        sandbox.note(f"  {report.failed} records were refused: {report.reasons}")


def require_vectors(library: Library) -> None:
    """Raise unless vector search is ready, or a missing model would look fast and poor."""
    status = library.status()
    if status.model.state != "ok" or status.unembedded:
        raise BenchmarkError(f"Recall by meaning is not ready: {status}")


def synthetic(workload: Workload, size: Size, *, fresh: bool) -> Path:
    """Return the home folder of a library of this size, cached until its text or format changes."""
    files = [file for pattern in _FORMAT_SOURCES for file in sorted(_SOURCE.glob(pattern))]
    files += [Path(__file__).with_stem(name) for name in ("libraries", "synthetic", "vectors")]
    code = [file.read_text(encoding="utf-8") for file in files]
    key = sandbox.digest(code, workload.source, vectors.model().id, str(PROJECT))
    folder = sandbox.CACHE / "libraries" / f"{size.messages}-{size.memories}" / key
    if fresh or not sandbox.is_built(folder):
        sandbox.note(f"Building a library of {size}")
        shutil.rmtree(folder.parent, ignore_errors=True)
        with sandbox.building(folder), sandbox.isolated(folder, model=True):
            _fill(workload, size)
    return folder


def _fill(workload: Workload, size: Size) -> None:
    memories = workload.memories(size)
    # From many sessions, and at an odd step so that both roles are among them.
    samples = workload.writer("anchors").messages(ANCHORS * 9)
    with afterword.open(PROJECT) as library:
        with vectors.remembered():
            anchors = vectors.real_vectors([each["text"] for each in samples][::9])
            load(library, memories[:SUBJECTS])
        with vectors.Mixer(anchors).standing_in():
            load(library, memories[SUBJECTS:])
            load(library, workload.writer("messages").messages(size.messages))
        require_vectors(library)
