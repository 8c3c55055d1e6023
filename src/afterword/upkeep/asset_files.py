"""Lists the files that may be scripts or skills, and reads their beginnings."""

import os
import stat
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from afterword.history.logs import log_folders
from afterword.store.places import is_in_worktree

MAX_LISTED = 50_000
HEAD_BYTES = 16 * 1024

_PROJECT_HOSTS = (".dsh", ".agents", ".claude", ".codex", ".gemini", ".cursor", ".opencode")
_SKIPPED_FOLDERS = frozenset({"node_modules", "__pycache__", "venv", "site-packages"})
# Set inside a Git hook, where they would point Git at another repository.
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def skill_folders(root: Path | None) -> list[Path]:
    """The project's and then the person's, whether or not they exist."""
    home = Path.home()
    hosts = [folders[0].parent for folders in log_folders().values()]
    hosts += [
        _moved("DSH_AGENTS_HOME", home / ".agents"),
        home / ".agents",
        _moved("GEMINI_CLI_HOME", home) / ".gemini",
        home / ".cursor",
        _moved("XDG_CONFIG_HOME", home / ".config") / "opencode",
    ]
    # The person may keep a whole host's folder elsewhere. A project gets no such trust.
    own = [Path(os.path.realpath(host / "skills")) for host in hosts]
    plugins = Path(os.path.realpath(log_folders()["claude-code"][0].with_name("plugins") / "cache"))
    shared = [root / host / "skills" for host in _PROJECT_HOSTS] if root else []
    return list(dict.fromkeys([*shared, *own, plugins]))


@dataclass
class Listing:
    """Lists files until the `deadline`, and notes why it left any out."""

    deadline: float
    faults: set[str] = field(default_factory=set)
    _seen: int = 0

    def project(self, root: Path) -> Iterator[Path]:
        return self._not_ignored(root) if is_in_worktree(root / ".git") else self.folder(root)

    def folder(self, top: Path) -> Iterator[Path]:
        """Shallow files first, without links, hidden folders and dependencies."""
        waiting = deque([top] if is_unlinked(top) else [])
        while waiting:
            try:
                with os.scandir(waiting.popleft()) as entries:
                    for entry in entries:
                        if not self._goes_on():
                            return
                        if entry.is_file(follow_symlinks=False):
                            yield Path(entry.path)
                        elif entry.is_dir(follow_symlinks=False) and not _is_skipped(entry.name):
                            waiting.append(Path(entry.path))
            except OSError:
                # Most hosts' folders do not exist, and a closed one holds nothing usable.
                continue

    def _not_ignored(self, root: Path) -> Iterator[Path]:
        # A repository's own settings could otherwise name a program to run.
        command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others"]
        try:
            names = subprocess.run(
                [*command, "--exclude-standard"],
                cwd=root,
                env={name: x for name, x in os.environ.items() if name not in _GIT_PLACES},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=max(self.deadline - time.monotonic(), 0.1),
                check=True,
            ).stdout
        except (OSError, subprocess.SubprocessError):
            self.faults.add("The project was left out, because `git ls-files` failed or was slow.")
            return
        for name in filter(None, names.split(b"\0", MAX_LISTED + 1)):
            if not self._goes_on():
                return
            yield root / os.fsdecode(name)

    def _goes_on(self) -> bool:
        self._seen += 1
        if self._seen > MAX_LISTED or time.monotonic() > self.deadline:
            self.faults.add("There were too many files to list them all.")
            return False
        return True


def read_head(path: Path) -> str | None:
    """None unless it is an ordinary text file that no link leads to."""
    try:
        if not (is_unlinked(path) and stat.S_ISREG(path.lstat().st_mode)):
            return None
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError:
        return None
    if len(head) == HEAD_BYTES:
        # Half a secret would not be recognized as one.
        head = head[: head.rfind(b"\n") + 1]
    return _decoded(head)


def is_unlinked(path: Path) -> bool:
    return Path(os.path.realpath(path)) == path


def _decoded(head: bytes) -> str | None:
    # Windows PowerShell writes UTF-16, and Chinese Windows editors GBK.
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return head.decode("utf-16", "ignore")
    if b"\0" in head:
        return None
    try:
        return head.decode("utf-8-sig")
    except UnicodeDecodeError:
        return head.decode("gb18030", "replace")


def _is_skipped(folder: str) -> bool:
    return folder.startswith(".") or folder in _SKIPPED_FOLDERS


def _moved(variable: str, default: Path) -> Path:
    configured = os.environ.get(variable, "").strip()
    return Path(configured).expanduser().absolute() if configured else default
