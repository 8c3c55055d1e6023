"""Background job that reads new Git commits into history."""

import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from afterword.agent.jobs.harvest import start_history_process
from afterword.agent.jobs.periodic import JOB_ERRORS, PeriodicWorker
from afterword.git import ancestors, repository
from afterword.store.projects.locate import locate_project

_POLL_SECONDS = 10.0
_READ_TIMEOUT_SECONDS = 600.0
_MAX_FOLDERS = 8


class CommitsJob:
    """Polls working trees, and reads commits when HEAD moves: in a subprocess, to slow no turn."""

    def __init__(self, library: Path) -> None:
        self._library = library
        self._heads: dict[Path, str | None] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._settings: Mapping[str, object] = {}
        self._worker = PeriodicWorker(
            "commits", self._poll, delay=_POLL_SECONDS, interval=_POLL_SECONDS
        )

    def watch(self, folder: Path, host_settings: Mapping[str, object]) -> None:
        self._settings = host_settings
        if folder not in self._heads:
            self._heads = dict([*self._heads.items(), (folder, None)][-_MAX_FOLDERS:])
            self._worker.wake()

    def stop(self) -> None:
        self._worker.stop()
        if process := self._process:
            process.kill()

    def _poll(self) -> None:
        for folder, last_head in list(self._heads.items()):
            # One broken folder must not keep the others from being read.
            with suppress(*JOB_ERRORS):
                root = locate_project(folder).root if self._library.exists() else None
                if root:
                    ancestors.list_in_advance(root)
                if (
                    root
                    and (head := repository.head(root)) != last_head
                    and not self._worker.is_stopping
                ):
                    self._heads[folder] = head
                    self._read_commits(root)

    def _read_commits(self, root: Path) -> None:
        with start_history_process(self._settings, str(root)) as self._process:
            try:
                self._process.wait(_READ_TIMEOUT_SECONDS)
            finally:
                self._process.kill()
