"""Reads a portable repository: a folder of published memories, each a folder of revisions."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from afterword.store.wiki import MEMORIES, MEMORY_PREFIX

if TYPE_CHECKING:
    from afterword.text.portable_format import Content, Published

MARKER = "afterword-portable.txt"
FORMAT = "Afterword portable repository, format 1"
MAX_REVISION_BYTES = 256 * 1024
_MEMORY_FOLDER = re.compile(rf"{MEMORY_PREFIX}[0-9a-f]{{32}}")
_LEAST_VERIFIED = 50


class Lineage(NamedTuple):
    """The revisions of one memory that nothing builds on, by id; or else what is wrong."""

    heads: "Mapping[str, Published]"
    damage: str | None = None

    @property
    def fault(self) -> str | None:
        forked = f"it has forked into {len(self.heads)} revisions" if len(self.heads) > 1 else None
        return self.damage or forked

    @property
    def content(self) -> "Content | None":
        return None if self.fault else next((x.content for x in self.heads.values()), None)


def is_repository(root: Path) -> bool:
    return os.path.lexists(root / MARKER)


def is_memory_folder(name: str) -> bool:
    return _MEMORY_FOLDER.fullmatch(name) is not None


def format_fault(root: Path) -> str | None:
    with suppress(OSError, ValueError):
        if _bytes(root / MARKER).decode("utf-8-sig").strip() == FORMAT:
            return None
    return f"{MARKER} names no format that this release reads"


def memory_folders(root: Path) -> list[Path]:
    """Links are not followed out of the repository."""
    try:
        if not all(stat.S_ISDIR(x.lstat().st_mode) for x in (root, root / MEMORIES)):
            return []
        return sorted(x for x in (root / MEMORIES).iterdir() if is_memory_folder(x.name))
    except OSError:
        return []


def lineage(folder: Path) -> Lineage:
    """One bad file withholds them all, or damaging a revocation would bring its parent back."""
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
    return Lineage({name: each for name, each in revisions.items() if name not in parents})


def revision(path: Path) -> "Published":
    """Raises ValueError and OSError."""
    from afterword.text.portable_format import parse  # Most recalls find no file changed.

    found = parse(path.name, _bytes(path))
    if MEMORY_PREFIX + found.memory != path.parent.name:
        raise ValueError("belongs to another memory")
    return found


def withheld(root: Path) -> list[str]:
    """Each memory that does not verify, and why."""
    if not is_repository(root):
        return []
    if fault := format_fault(root):
        return [f"every memory: {fault}"]
    faults = ((x.name, lineage(x).fault) for x in memory_folders(root))
    return [f"{MEMORIES}/{name}: {fault}" for name, fault in faults if fault]


def pages(root: Path, known: Mapping[str, str], until: float | None) -> Iterator[tuple[str, str]]:
    """For each memory its active head, or else its folder, with a stamp of all its files.

    Only what differs from `known` is verified. Past the time `until`, that is left out instead.
    """
    earlier = {"/".join(page.split("/")[:2]): page for page in known}
    verified = 0
    for folder in [] if format_fault(root) else memory_folders(root):
        name, stamp = f"{MEMORIES}/{folder.name}", _stamp(folder)
        if (page := earlier.get(name)) and _holds(known[page], stamp):
            yield page, known[page]
        elif until is None or verified < _LEAST_VERIFIED or time.monotonic() < until:
            verified += 1
            content = (found := lineage(folder)).content
            expires = content.expires.timestamp() if content and content.expires else None
            if content and (expires is None or expires > time.time()):
                yield f"{name}/{next(iter(found.heads))}.md", f"{stamp} {expires or ''}"
            else:
                yield name, f"{stamp} "


def is_as_stamped(head: Path, stamp: str) -> bool:
    return _holds(stamp, _stamp(head.parent))


def _holds(stored: str, stamp: str) -> bool:
    files, _, expires = stored.partition(" ")
    return files == stamp and (not expires or float(expires) > time.time())


def _stamp(folder: Path) -> str:
    try:
        found = [(x.name, x.stat(follow_symlinks=False)) for x in _entries(folder)]
    except OSError:
        return "unreadable"
    facts = [(name, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for name, x in found]
    return hashlib.sha256(ascii((folder.is_symlink(), facts)).encode()).hexdigest()[:32]


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((x for x in entries if not x.name.startswith(".")), key=lambda x: x.name)


def _bytes(path: Path) -> bytes:
    status = path.lstat()
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_REVISION_BYTES:
        raise ValueError("is not a regular file of at most 256 KiB")
    return path.read_bytes()
