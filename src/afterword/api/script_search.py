"""Finds the scripts and skills that may already do what an agent is about to write."""

import os
import re
import stat
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from afterword.errors import InvalidInput
from afterword.history.logs import log_folders
from afterword.store.projects.detection import is_in_worktree
from afterword.text.display import shortened, well_formed
from afterword.text.secrets import redact
from afterword.text.synonyms import concepts
from afterword.text.tokenize import salience, terms, weight

MAX_ASSETS = 10
MAX_READ = 3000
SECONDS = 3.0

_KEYWORD_CHARACTERS = 500
_LINE_CHARACTERS = 160
_SKILL_FILE = "skill.md"
_RUNNERS = {"makefile", "justfile", "rakefile", "package.json", "taskfile.yml", "taskfile.yaml"}
_SHELL = {".sh", ".bash", ".zsh", ".fish", ".ps1", ".psm1", ".bat", ".cmd", ".mk"}
_CODE = {".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".r", ".sql", ".go"}
_SCRIPT_FOLDERS = {"scripts", "script", "bin", "tools", "tasks", "hack", "utils", "ci", "脚本"}
# Every asset is one of these, so they tell none from another.
_GENERIC = r"(?i)\b(?:scripts?|skills?)\b|脚本|技能"

AssetKind = Literal["skill", "script", "code"]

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


@dataclass(frozen=True)
class Asset:
    path: str
    kind: AssetKind
    line: str
    """The line that matches best, redacted."""


@dataclass(frozen=True)
class Assets:
    assets: tuple[Asset, ...]
    faults: tuple[str, ...]
    """Why the search was not complete, so that nothing found is not taken for nothing there."""


class _File(NamedTuple):
    path: Path
    name: str
    """Its path below the project or the skill folder."""
    kind: AssetKind


class _Keywords:
    def __init__(self, text: str) -> None:
        text = text[:_KEYWORD_CHARACTERS]
        telling = re.sub(_GENERIC, " ", text)
        text = telling if terms(telling) else text
        every = set(terms(text))
        self._terms = {term for term in every if salience(term) >= 0.5} or every
        self._concepts = concepts(text)
        if not self._terms:
            raise InvalidInput("Give keywords for what the script or skill would do.")

    def score(self, text: str) -> float:
        """A synonym or a translation counts nearly as much as the word itself."""
        shared = self._terms.intersection(terms(text))
        unmet = {key for key, words in self._concepts.items() if shared.isdisjoint(words)}
        return weight(shared) + (0.8 * len(unmet & concepts(text).keys()) if unmet else 0.0)


def find_assets(keywords: str, root: Path | None) -> Assets:
    """The best matches in the project at `root` and in the hosts' skill folders."""
    wanted, start = _Keywords(keywords), time.monotonic()
    listing = Listing(start + SECONDS / 2)
    files = {file.path: file for file in _files(listing, root)}
    by_name: dict[_File, float] = {}
    for file in files.values():
        by_name[file] = wanted.score(file.name) if time.monotonic() < start + SECONDS / 1.5 else 0
    scored: list[tuple[float, _File, str]] = []
    # The likeliest first, in case time runs out.
    likely = sorted(by_name, key=lambda file: (-by_name[file], file.kind == "code", file.path))
    for number, file in enumerate(likely):
        if number >= MAX_READ or time.monotonic() > start + SECONDS:
            listing.faults.add(f"Only the likeliest {number:,} of {len(likely):,} files were read.")
            break
        head = read_head(file.path)
        if head is None or not (_is_named_as_code(file.path) or head.startswith("#!")):
            continue
        if head.startswith("#!") and file.kind == "code":
            file = file._replace(kind="script")
        if score := wanted.score(f"{file.name}\n{head}") + wanted.score(file.name):
            scored.append((score * (0.6 if file.kind == "code" else 1), file, head))
    scored.sort(key=lambda each: -each[0])
    assets = [
        Asset(redact(well_formed(str(file.path))), file.kind, _best_line(wanted, head))
        for score, file, head in scored[:MAX_ASSETS]
        if score >= scored[0][0] / 4
    ]
    return Assets(tuple(assets), tuple(sorted(listing.faults)))


def _files(listing: Listing, root: Path | None) -> Iterator[_File]:
    tops = [(folder, listing.folder(folder)) for folder in skill_folders(root)]
    for top, paths in [*tops, *([(root, listing.project(root))] if root else [])]:
        for path in paths:
            # A file without a suffix may turn out to be a script, by its first line.
            if _is_named_as_code(path) or not (path.suffix or path.name.startswith(".")):
                name = path.relative_to(top)
                yield _File(path, well_formed(" ".join(name.parts)), _kind(name))


def _is_named_as_code(path: Path) -> bool:
    name, suffix = path.name.lower(), path.suffix.lower()
    return name == _SKILL_FILE or name in _RUNNERS or suffix in _SHELL or suffix in _CODE


def _kind(path: Path) -> AssetKind:
    if path.name.lower() == _SKILL_FILE:
        return "skill"
    is_run = path.name.lower() in _RUNNERS or path.suffix.lower() in _SHELL
    return "script" if is_run or _SCRIPT_FOLDERS.intersection(path.parts[:-1]) else "code"


def _best_line(wanted: _Keywords, head: str) -> str:
    # Redacted as a whole, since a secret can span lines.
    lines = [x for x in redact(head).splitlines() if re.search(r"\w", x) and x[:2] != "#!"]
    best = max(lines, key=lambda x: (wanted.score(x), x.startswith("description:")), default="")
    return shortened(best, _LINE_CHARACTERS)
