"""Sync transport for a Git repository: the folder transport's layout, on a dedicated branch."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from afterword.errors import SyncError
from afterword.files import make_private_folder
from afterword.store.sync.batches import BatchSlot
from afterword.sync.folder_transport import FolderTransport
from afterword.text.secrets import redact

BRANCH = "refs/heads/afterword-sync"
WAIT_SECONDS = 120.0
_PUSH_ATTEMPTS = 4
_T = TypeVar("_T")

# Overrides, so that the person's Git configuration affects only how the remote is reached.
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.symlinks=false",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "push.gpgSign=false",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    "submodule.recurse=false",
)
_INHERITED = ("GIT_SSH", "GIT_SSL_", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_EXEC_PATH")
_ENVIRONMENT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_ALLOW_PROTOCOL": "file:ssh:https:http:git",
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "Afterword"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "afterword@localhost"),
}


class GitTransport:
    """The `Transport` for a Git remote, which works through a local clone.

    `clone` is a private folder that only one process uses at a time, and that may be deleted.
    """

    def __init__(self, url: str, clone: Path) -> None:
        self._url = url
        self._clone = clone
        self._folder = FolderTransport(clone)
        self._is_fresh = False

    def slots(self) -> dict[BatchSlot, str]:
        return self._refresh().slots()

    def read(self, slots: Sequence[BatchSlot]) -> Iterator[tuple[BatchSlot, bytes]]:
        return self._refresh().read(slots)

    def put(self, device: str, number: int, batch: bytes) -> tuple[BatchSlot, str]:
        return self._commit_and_push(lambda x: x.put(device, number, batch), f"Add batch {number}")

    def keyrings(self) -> dict[str, bytes]:
        return self._refresh().keyrings()

    def put_keyring(self, name: str, blob: bytes) -> None:
        self._commit_and_push(lambda folder: folder.put_keyring(name, blob), "Store a keyring")

    def ensure_upgrade_notice(self) -> None:
        if not self._refresh().has_upgrade_notice():
            self._commit_and_push(FolderTransport.ensure_upgrade_notice, "Ask devices to upgrade")

    def close(self) -> None:
        """Do nothing: every Git subprocess has already ended."""

    def _commit_and_push(self, write: Callable[[FolderTransport], _T], subject: str) -> _T:
        """Run `write` on the clone, then commit and push. Retries if the push fails."""
        attempts_left = _PUSH_ATTEMPTS
        while True:
            attempts_left -= 1
            written = write(self._refresh())
            # Until the push succeeds, the clone is ahead of the remote.
            self._is_fresh = False
            self._git("add", "--all", "--force")
            self._git("commit", "--quiet", "--allow-empty", "--message", subject)
            try:
                self._git("push", "--quiet", "--", self._url, f"HEAD:{BRANCH}")
            except SyncError as error:
                # Another device may have pushed first.
                if not attempts_left or isinstance(error.__cause__, subprocess.TimeoutExpired):
                    raise
            else:
                self._is_fresh = True
                return written

    def _refresh(self) -> FolderTransport:
        """Return the clone's transport, after resetting the clone to the remote if needed."""
        if not self._is_fresh:
            self._ensure_clone()
            if self._git("ls-remote", "--", self._url, BRANCH):
                self._git("fetch", "--quiet", "--no-tags", "--", self._url, BRANCH)
                self._git("reset", "--quiet", "--hard", "FETCH_HEAD")
            else:
                self._git("update-ref", "-d", "HEAD")
                self._git("read-tree", "--empty")
            self._git("clean", "--quiet", "-ffdx")
            self._is_fresh = True
        return self._folder

    def _ensure_clone(self) -> None:
        git_dir = self._clone / ".git"
        attributes = git_dir / "info" / "attributes"
        try:
            # A lock file can only have been left by a process that was killed.
            if not attributes.exists() or any(git_dir.rglob("*.lock")):
                shutil.rmtree(self._clone, ignore_errors=True)
                make_private_folder(self._clone)
                self._git("init", "--quiet", "--template=")
                attributes.parent.mkdir(exist_ok=True)
                attributes.write_bytes(b"* -text -filter -ident -working-tree-encoding -delta\n")
        except OSError as error:
            raise SyncError(f"{self._clone} cannot be written: {error.strerror}.") from error

    def _git(self, *arguments: str) -> bytes:
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_INHERITED)
        }
        # Set explicitly, so that Git never finds a repository that encloses the clone.
        environment |= {**_ENVIRONMENT, "GIT_DIR": ".git", "GIT_WORK_TREE": "."}
        try:
            process = subprocess.Popen(
                ["git", *(x for each in _SETTINGS for x in ("-c", each)), *arguments],
                cwd=self._clone,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # Without a terminal, SSH cannot ask for anything either.
                start_new_session=True,
            )
        except OSError as error:
            raise SyncError(f"Git cannot be run: {error.strerror}. Install it.") from error
        with process:
            try:
                output, stderr = process.communicate(timeout=WAIT_SECONDS)
            except subprocess.TimeoutExpired as error:
                raise SyncError(
                    f"git {arguments[0]} did not finish in {WAIT_SECONDS:g} s. Check the "
                    f"connection to {self._url}."
                ) from error
            finally:
                if process.returncode is None:
                    _kill(process)
        if process.returncode:
            reason = redact(" ".join(stderr.decode(errors="replace").split()))[:400]
            raise SyncError(
                f"git {arguments[0]} failed: {reason.rstrip('.')}. Check that Git can reach "
                f"{self._url} without asking for anything."
            )
        return output


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
