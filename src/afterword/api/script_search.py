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
from afterword.host_specs.registry import HOST_SPECS
from afterword.host_specs.spec import SHARED_FOLDER
from afterword.store.projects.locate import is_in_worktree
from afterword.text.escaping import replace_invalid_characters
from afterword.text.secrets import redact
from afterword.text.synonyms import synonym_groups
from afterword.text.titles import truncate
from afterword.text.tokenize import salience, terms, total_salience

MAX_ASSETS = 10
MAX_LISTED = 50_000
MAX_READ = 3000
HEAD_BYTES = 16 * 1024
TIMEOUT_SECONDS = 3.0

_KEYWORD_CHARACTERS = 500
_LINE_CHARACTERS = 160
_SKILL_FILE = "skill.md"
_TASK_RUNNER_FILES = {
    "makefile",
    "justfile",
    "rakefile",
    "package.json",
    "taskfile.yml",
    "taskfile.yaml",
}
_SHELL_SUFFIXES = {".sh", ".bash", ".zsh", ".fish", ".ps1", ".psm1", ".bat", ".cmd", ".mk"}
_CODE_SUFFIXES = {
    ".py",
    ".js",
    ".mjs",
    ".cjs",
    ".ts",
    ".rb",
    ".pl",
    ".php",
    ".lua",
    ".r",
    ".sql",
    ".go",
}
_SCRIPT_FOLDERS = {"scripts", "script", "bin", "tools", "tasks", "hack", "utils", "ci", "脚本"}
# Every result is a script or a skill, so these words do not discriminate.
_GENERIC_WORDS = r"(?i)\b(?:scripts?|skills?)\b|脚本|技能"
_SKIPPED_FOLDERS = frozenset({"node_modules", "__pycache__", "venv", "site-packages"})
# Set inside a Git hook, where they would point Git at another repository.
_GIT_PATH_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")

AssetKind = Literal["skill", "script", "code"]


@dataclass(frozen=True)
class Asset:
    """A script, skill or source file that matches the keywords."""

    path: str
    kind: AssetKind
    line: str
    """The line that matches best, redacted."""


@dataclass(frozen=True)
class Assets:
    """The results of a script search."""

    assets: tuple[Asset, ...]
    faults: tuple[str, ...]
    """Why the search was incomplete, so that an empty result is not taken as conclusive."""


class _File(NamedTuple):
    path: Path
    name: str
    """Its path below the project or the skill folder."""
    kind: AssetKind


class _Keywords:
    def __init__(self, text: str) -> None:
        text = text[:_KEYWORD_CHARACTERS]
        specific = re.sub(_GENERIC_WORDS, " ", text)
        text = specific if terms(specific) else text
        all_terms = set(terms(text))
        self._terms = {term for term in all_terms if salience(term) >= 0.5} or all_terms
        self._concepts = synonym_groups(text)
        if not self._terms:
            raise InvalidInput("Give keywords for what the script or skill would do.")

    def score(self, text: str) -> float:
        """Score `text` by keyword overlap. A synonym or translation counts nearly as much."""
        shared = self._terms.intersection(terms(text))
        unmatched = {key for key, words in self._concepts.items() if shared.isdisjoint(words)}
        return total_salience(shared) + (
            0.8 * len(unmatched & synonym_groups(text).keys()) if unmatched else 0.0
        )


@dataclass
class FileLister:
    """Lists files until the `deadline`, and records why it left any out."""

    deadline: float
    faults: set[str] = field(default_factory=set)
    _seen: int = 0

    def project(self, root: Path) -> Iterator[Path]:
        return self._git_files(root) if is_in_worktree(root / ".git") else self.folder(root)

    def folder(self, top: Path) -> Iterator[Path]:
        """Walk breadth first, skipping symlinks, hidden folders and dependencies."""
        queue = deque([top] if is_symlink_free(top) else [])
        while queue:
            try:
                with os.scandir(queue.popleft()) as entries:
                    for entry in entries:
                        if not self._count_and_continue():
                            return
                        if entry.is_file(follow_symlinks=False):
                            yield Path(entry.path)
                        elif entry.is_dir(follow_symlinks=False) and not _is_skipped(entry.name):
                            queue.append(Path(entry.path))
            except OSError:
                # Most hosts' folders do not exist, and an unreadable one has nothing usable.
                continue

    def _git_files(self, root: Path) -> Iterator[Path]:
        # A repository's own settings could otherwise name a program to run.
        command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others"]
        try:
            names = subprocess.run(
                [*command, "--exclude-standard"],
                cwd=root,
                env={name: x for name, x in os.environ.items() if name not in _GIT_PATH_VARIABLES},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=max(self.deadline - time.monotonic(), 0.1),
                check=True,
            ).stdout
        except (OSError, subprocess.SubprocessError):
            self.faults.add("The project was left out, because `git ls-files` failed or was slow.")
            return
        for name in filter(None, names.split(b"\0", MAX_LISTED + 1)):
            if not self._count_and_continue():
                return
            yield root / os.fsdecode(name)

    def _count_and_continue(self) -> bool:
        self._seen += 1
        if self._seen > MAX_LISTED or time.monotonic() > self.deadline:
            self.faults.add("There were too many files to list them all.")
            return False
        return True


def find_assets(keywords: str, root: Path | None) -> Assets:
    """Return the best matches in the project at `root` and in the hosts' skill folders."""
    query, start = _Keywords(keywords), time.monotonic()
    listing = FileLister(start + TIMEOUT_SECONDS / 2)
    files = {file.path: file for file in _files(listing, root)}
    by_name: dict[_File, float] = {}
    for file in files.values():
        by_name[file] = (
            query.score(file.name) if time.monotonic() < start + TIMEOUT_SECONDS / 1.5 else 0
        )
    scored: list[tuple[float, _File, str]] = []
    # The likeliest first, in case time runs out.
    likely = sorted(by_name, key=lambda file: (-by_name[file], file.kind == "code", file.path))
    for number, file in enumerate(likely):
        if number >= MAX_READ or time.monotonic() > start + TIMEOUT_SECONDS:
            listing.faults.add(f"Only the likeliest {number:,} of {len(likely):,} files were read.")
            break
        head = read_head(file.path)
        if head is None or not (_is_named_as_code(file.path) or head.startswith("#!")):
            continue
        if head.startswith("#!") and file.kind == "code":
            file = file._replace(kind="script")
        if score := query.score(f"{file.name}\n{head}") + query.score(file.name):
            scored.append((score * (0.6 if file.kind == "code" else 1), file, head))
    scored.sort(key=lambda each: -each[0])
    assets = [
        Asset(
            redact(replace_invalid_characters(str(file.path))), file.kind, _best_line(query, head)
        )
        for score, file, head in scored[:MAX_ASSETS]
        if score >= scored[0][0] / 4
    ]
    return Assets(tuple(assets), tuple(sorted(listing.faults)))


def _files(listing: FileLister, root: Path | None) -> Iterator[_File]:
    tops = [(folder, listing.folder(folder)) for folder in skill_folders(root)]
    for top, paths in [*tops, *([(root, listing.project(root))] if root else [])]:
        for path in paths:
            # A file without a suffix may turn out to be a script, by its first line.
            if _is_named_as_code(path) or not (path.suffix or path.name.startswith(".")):
                name = path.relative_to(top)
                yield _File(path, replace_invalid_characters(" ".join(name.parts)), _kind(name))


def _is_named_as_code(path: Path) -> bool:
    name, suffix = path.name.lower(), path.suffix.lower()
    return (
        name == _SKILL_FILE
        or name in _TASK_RUNNER_FILES
        or suffix in _SHELL_SUFFIXES
        or suffix in _CODE_SUFFIXES
    )


def _kind(path: Path) -> AssetKind:
    if path.name.lower() == _SKILL_FILE:
        return "skill"
    is_run = path.name.lower() in _TASK_RUNNER_FILES or path.suffix.lower() in _SHELL_SUFFIXES
    return "script" if is_run or _SCRIPT_FOLDERS.intersection(path.parts[:-1]) else "code"


def _best_line(query: _Keywords, head: str) -> str:
    # Redacted as a whole, since a secret can span lines.
    lines = [x for x in redact(head).splitlines() if re.search(r"\w", x) and x[:2] != "#!"]
    best = max(lines, key=lambda x: (query.score(x), x.startswith("description:")), default="")
    return truncate(best, _LINE_CHARACTERS)


def skill_folders(root: Path | None) -> list[Path]:
    """Return the project's skill folders and then the person's, whether or not they exist."""
    project, personal, plugins = [SHARED_FOLDER], [Path.home() / SHARED_FOLDER / "skills"], []
    for spec in HOST_SPECS.values():
        if skills := spec.skills:
            project.append(skills.project_folder)
            folders = [each.path(strip=True) for each in (spec.folder, *skills.other_folders)]
            personal += [folder / "skills" for folder in folders]
            if skills.plugin_cache:
                plugins.append(folders[0] / skills.plugin_cache)
    # The person may symlink a host's folder elsewhere. A project's symlinks are not trusted.
    own = [Path(os.path.realpath(folder)) for folder in (*personal, *plugins)]
    shared = [root / name / "skills" for name in project] if root else []
    return list(dict.fromkeys([*shared, *own]))


def read_head(path: Path) -> str | None:
    """Read the start of a file. None unless it is a regular text file on a symlink-free path."""
    try:
        if not (is_symlink_free(path) and stat.S_ISREG(path.lstat().st_mode)):
            return None
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError:
        return None
    if len(head) == HEAD_BYTES:
        # Drop the partial last line: half a secret would not be recognized as one.
        head = head[: head.rfind(b"\n") + 1]
    return _decode(head)


def is_symlink_free(path: Path) -> bool:
    """Whether no component of `path` is a symlink."""
    return Path(os.path.realpath(path)) == path


def _decode(head: bytes) -> str | None:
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
