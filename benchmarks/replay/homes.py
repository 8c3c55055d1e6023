"""Home folders whose history is the real sessions of several repositories, as one project.

They are kept between runs. Each run works on a copy, always at the same path, since products
remember the paths of the logs that they have read.
"""

import math
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from filelock import FileLock

import afterword
from benchmarks import libraries, sandbox, vectors
from benchmarks.replay.clone import Clone
from benchmarks.replay.host import CLAUDE_CODE
from benchmarks.replay.logs import Log
from benchmarks.replay.machine import Machine
from benchmarks.replay.product import THIS_INSTALLATION, Product
from benchmarks.replay.repository import Repository
from benchmarks.sandbox import BenchmarkError

PROBES = 16

_DAY = 86_400
_LOCK_SECONDS = 3600
_LOG_FOLDERS = (".claude/projects", ".codex/sessions")
_SOURCE = Path(afterword.__file__).parent
_FORMAT_SOURCES = ("store/schema.py", "text/tokenize.py", "history/excerpts/*.py")
_DATE = re.compile(r'("timestamp": ?")(\d{4}-\d\d-\d\d)')
_UUID_END = re.compile(r"-[0-9a-f]{4}(?=-[0-9a-f]{12})")
_FIRST_WORDS = re.compile(r'"(?:text|message|content)": ?"(?:[^ "\\]+ ){4}')


class History:
    """The logs that every product is given, and the probing sessions, which are not among them."""

    def __init__(self, repositories: Sequence[Repository], folder: Path) -> None:
        self._folder, self._project = folder, folder / "project"
        self._first = repositories[0]
        logs = [log for each in repositories for log in _ending_yesterday(list(each.logs()))]
        logs.sort(key=lambda log: log.times[0])
        typed = [x for x in logs if x.host == CLAUDE_CODE and any(y.prompt for y in x.events)]
        if not typed:
            raise BenchmarkError("These repositories have no session typed in Claude Code.")
        step = math.ceil(len(typed) / PROBES)
        self.probes = typed[:: -max(step, 2)]
        self.past = [log for log in logs if not any(log is probe for probe in self.probes)]

    def machine(self, product: Product, copies: int) -> Machine:
        """A machine on which the product is installed, and has read the past so many times over."""
        key = [product.install, product.catch_up]
        if product is THIS_INSTALLATION:
            files = (file for each in _FORMAT_SOURCES for file in sorted(_SOURCE.glob(each)))
            key = [vectors.model().id, *(file.read_text(encoding="utf-8") for file in files)]
        home = self._folder / "homes" / sandbox.digest(product.name)
        kept = self._folder / "kept" / f"{home.name}-{copies}" / sandbox.digest(key)
        shutil.rmtree(home, ignore_errors=True)
        if not sandbox.is_built(kept):
            sandbox.note(f"{product.name} reads {copies * len(self.past):,} logs")
            shutil.rmtree(kept.parent, ignore_errors=True)
            with sandbox.building(kept):
                self._fill(Machine(home, product, self._project), copies)
                home.rename(kept / "home")
        _copy(kept / "home", home)
        machine = Machine(home, product, self._project)
        machine.install(CLAUDE_CODE)
        machine.catch_up()
        return machine

    def _fill(self, machine: Machine, copies: int) -> None:
        Clone(machine, self._first).advance(math.inf)
        _copy(self._logs(0), machine.home)
        machine.catch_up()
        for number in range(1, copies):
            _copy(self._logs(number), machine.home)
        if copies > 1 and machine.product is THIS_INSTALLATION:
            self._read_copies(machine)
        machine.catch_up()

    def _read_copies(self, machine: Machine) -> None:
        replies = [x.reply for log in self.past for x in log.events if x.name == "Stop"]
        with machine.entered(), afterword.open(self._project) as library:
            library.history.harvest()
            with vectors.remembered():
                anchors = vectors.real_vectors(replies[:: len(replies) // libraries.ANCHORS + 1])
            with vectors.Mixer(anchors).standing_in():
                library.model.embed_backlog()

    def _logs(self, number: int) -> Path:
        """A folder with that copy of the past, laid out as in a home. Copy 0 is the original."""
        folder = self._folder / "logs" / str(number)
        if not sandbox.is_built(folder):
            with sandbox.building(folder):
                for log in self.past:
                    text = log.moved("".join(log.lines), self._project)
                    if number:
                        session = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{log.session} {number}"))
                        text = _varied(text.replace(log.session, session), number)
                        log = replace(log, session=_varied(session, number))
                    log.path(folder, self._project).write_bytes(text.encode())
        return folder


@contextmanager
def history_of(folders: Sequence[Path], *, fresh: bool) -> Iterator[History]:
    repositories = [Repository(folder) for folder in folders]
    key = sandbox.digest([each.name for each in repositories], Path(__file__).read_text("utf-8"))
    folder = (sandbox.CACHE / "histories").resolve() / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock"), timeout=_LOCK_SECONDS):
        if fresh:
            shutil.rmtree(folder, ignore_errors=True)
        yield History(repositories, folder)


def _ending_yesterday(logs: Sequence[Log]) -> Iterator[Log]:
    """Move the logs by whole days, since products discount or drop what is old."""
    days = int((time.time() - max((x.times[-1] for x in logs), default=0)) // _DAY) - 1
    for log in logs:
        lines = [_shifted(line, days) for line in log.lines]
        yield replace(log, lines=lines, times=[each + days * _DAY for each in log.times])


def _shifted(text: str, days: int) -> str:
    return _DATE.sub(lambda x: f"{x[1]}{date.fromisoformat(x[2]) + timedelta(days)}", text)


def _varied(text: str, number: int) -> str:
    """A log with other ids, earlier dates and one more word in each text, so that it is new."""
    text = _UUID_END.sub(lambda x: f"-{int(x[0][1:], 16) ^ number:04x}", _shifted(text, -number))
    return _FIRST_WORDS.sub(rf"\g<0>variant{number} ", text)


def _copy(source: Path, home: Path) -> None:
    """Copy into a home folder. The logs, which are large and never change, are linked."""

    def copy(file: str, target: str) -> None:
        is_log = any(Path(target).is_relative_to(home / each) for each in _LOG_FOLDERS)
        (os.link if is_log else shutil.copy2)(file, target)

    shutil.copytree(source, home, symlinks=True, copy_function=copy, dirs_exist_ok=True)
