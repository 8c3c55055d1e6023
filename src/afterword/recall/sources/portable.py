"""Reads a portable repository: a folder of published memories, each a folder of revisions."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from afterword.store.published import RevisionSummary
from afterword.store.publishing_ids import MEMORIES, MEMORY_PREFIX

if TYPE_CHECKING:
    from afterword.text.portable_format import PublishedContent, PublishedRevision

MARKER = "afterword-portable.txt"
FORMAT = "Afterword portable repository, format 1"
UPGRADE_NOTICE = "0-upgrade-afterword-to-read-this-memory.txt"
"""Stands beside a correction. An earlier release names the first file that it cannot verify."""
MAX_REVISION_BYTES = 256 * 1024
_MEMORY_FOLDER = re.compile(rf"{MEMORY_PREFIX}[0-9a-f]{{32}}")
_MIN_VERIFIED = 50


class Lineage(NamedTuple):
    """The revisions of one published memory, by hash, or why they cannot be read."""

    revisions: "Mapping[str, PublishedRevision]"
    damage: str | None = None

    @property
    def heads(self) -> "dict[str, PublishedRevision]":
        parents = {parent for each in self.revisions.values() for parent in each.parents}
        return {name: each for name, each in self.revisions.items() if name not in parents}

    @property
    def is_forked(self) -> bool:
        """Whether its heads differ. Two people may well revoke or correct it in the same way."""
        return len({each.content for each in self.heads.values()}) > 1

    @property
    def is_revoked(self) -> bool:
        return bool(self.revisions) and not any(each.content for each in self.heads.values())

    @property
    def error(self) -> str | None:
        """Why the memory is withheld (damage or a fork), or None."""
        forked = f"it has forked into {len(self.heads)} revisions" if self.is_forked else None
        return self.damage or forked

    @property
    def content(self) -> "PublishedContent | None":
        return None if self.error else next((x.content for x in self.heads.values()), None)

    def summaries(self, fingerprint: Callable[[str], str]) -> list[RevisionSummary]:
        heads = self.heads
        return [
            RevisionSummary(
                name, x.writer, fingerprint(x.content.text) if x.content else None, name in heads
            )
            for name, x in self.revisions.items()
        ]


def is_repository(root: Path) -> bool:
    return os.path.lexists(root / MARKER)


def is_memory_folder(name: str) -> bool:
    return _MEMORY_FOLDER.fullmatch(name) is not None


def format_error(root: Path) -> str | None:
    """Return an error message unless the marker file names the supported format."""
    with suppress(OSError, ValueError):
        if read_bytes(root / MARKER).decode("utf-8-sig").strip() == FORMAT:
            return None
    return f"{MARKER} names no format that this release reads"


def memory_folders(root: Path) -> list[Path]:
    """List the repository's memory folders, without following symbolic links."""
    try:
        if not all(stat.S_ISDIR(x.lstat().st_mode) for x in (root, root / MEMORIES)):
            return []
        return sorted(x for x in (root / MEMORIES).iterdir() if is_memory_folder(x.name))
    except OSError:
        return []


def lineages(root: Path) -> dict[str, Lineage]:
    """Read and verify every memory, by the id under which it is published."""
    return {x.name.removeprefix(MEMORY_PREFIX): lineage(x) for x in memory_folders(root)}


def lineage(folder: Path) -> Lineage:
    """Read and verify a memory's revisions.

    One bad file invalidates them all, or damaging a revocation would bring its parent back.
    """
    revisions = {}
    try:
        if folder.is_symlink():
            return Lineage({}, "its folder is a link")
        for entry in _entries(folder):
            try:
                revisions[entry.name.removesuffix(".md")] = revision(Path(entry.path))
            except ValueError as error:
                return Lineage({}, f"{entry.name} {error}")
    except OSError as error:
        return Lineage({}, f"it cannot be read ({error.strerror})")
    parents = {parent for each in revisions.values() for parent in each.parents}
    if missing := parents - revisions.keys():
        return Lineage({}, f"{min(missing)}.md is missing")
    return Lineage(revisions)


def revision(path: Path) -> "PublishedRevision":
    """Read and verify one revision file. Raises ValueError and OSError."""
    from afterword.text.portable_format import parse  # Most recalls find no file changed.

    found = parse(path.name, read_bytes(path))
    if MEMORY_PREFIX + found.memory != path.parent.name:
        raise ValueError("belongs to another memory")
    return found


def withheld(root: Path) -> list[str]:
    """Return a message for each memory that fails verification."""
    if not is_repository(root):
        return []
    if error := format_error(root):
        return [f"every memory: {error}"]
    errors = ((x.name, lineage(x).error) for x in memory_folders(root))
    return [f"{MEMORIES}/{name}: {error}" for name, error in errors if error]


def pages(
    root: Path, known: Mapping[str, str], deadline: float | None
) -> Iterator[tuple[str, str]]:
    """Yield (path, fingerprint) for each memory: its active head's path, or else its folder's.

    The fingerprint covers all its files. Only memories that differ from `known` are verified, and
    once `deadline` has passed they are skipped instead.
    """
    earlier = {"/".join(page.split("/")[:2]): page for page in known}
    verified = 0
    for folder in [] if format_error(root) else memory_folders(root):
        name, fingerprint = f"{MEMORIES}/{folder.name}", _fingerprint(folder)
        if (page := earlier.get(name)) and _is_current(known[page], fingerprint):
            yield page, known[page]
        elif deadline is None or verified < _MIN_VERIFIED or time.monotonic() < deadline:
            verified += 1
            content = (found := lineage(folder)).content
            expires = content.expires.timestamp() if content and content.expires else None
            if content and (expires is None or expires > time.time()):
                yield f"{name}/{next(iter(found.heads))}.md", f"{fingerprint} {expires or ''}"
            else:
                yield name, f"{fingerprint} "


def matches_fingerprint(head: Path, fingerprint: str) -> bool:
    """Whether the memory of `head` still has this fingerprint and has not expired."""
    return _is_current(fingerprint, _fingerprint(head.parent))


def _is_current(stored: str, fingerprint: str) -> bool:
    files, _, expires = stored.partition(" ")
    return files == fingerprint and (not expires or float(expires) > time.time())


def _fingerprint(folder: Path) -> str:
    try:
        found = [(x.name, x.stat(follow_symlinks=False)) for x in _entries(folder)]
    except OSError:
        return "unreadable"
    stats = [(name, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for name, x in found]
    return hashlib.sha256(ascii((folder.is_symlink(), stats)).encode()).hexdigest()[:32]


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        listed = (x for x in entries if not (x.name.startswith(".") or x.name == UPGRADE_NOTICE))
        return sorted(listed, key=lambda x: x.name)


def read_bytes(path: Path) -> bytes:
    status = path.lstat()
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_REVISION_BYTES:
        raise ValueError("is not a regular file of at most 256 KiB")
    return path.read_bytes()
