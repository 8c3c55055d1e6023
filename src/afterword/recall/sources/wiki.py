"""Incremental indexing of bound Markdown folders into passages."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from afterword.recall.sources import portable
from afterword.records import Source
from afterword.store.database import Database
from afterword.text.escaping import replace_invalid_characters
from afterword.text.secrets import redact
from afterword.text.titles import truncate

MAX_PAGE_BYTES = 4 * 1024 * 1024
MAX_PAGES = 20_000
_SUFFIXES = (".md", ".markdown")
_PAGES_PER_WRITE = 50
_TITLE_CHARACTERS = 200
# Rescans are throttled: a host waits this multiple of the last scan's duration, which bounds the
# share of time spent on a large folder. A small one is not throttled, so it is always current.
_THROTTLE_FACTOR = 20
_UNTHROTTLED_SCAN_SECONDS = 0.003


class Wiki:
    """Keeps the passages of bound folders in sync with their files."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._next_scan_at: dict[str, float] = {}
        self._fingerprints: dict[str, dict[str, str]] = {}

    def refresh(
        self,
        source: Source,
        *,
        seconds: float | None = None,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> list[str]:
        """Index the pages that changed, and return why any could not be read.

        If `seconds` run out, the changed pages that are left are dropped: absent, but not stale.
        """
        started = time.monotonic()
        with self._database.read() as tables:
            known = tables.passages.stamps(source)
        root, deadline = Path(source.path), None if seconds is None else started + seconds
        nested: list[str] = []
        is_portable = portable.is_repository(root)
        pages = portable.pages(root, known, deadline) if is_portable else _scan_pages(root, nested)
        found = dict(islice(pages, MAX_PAGES))
        scan_seconds = time.monotonic() - started
        delay = scan_seconds * _THROTTLE_FACTOR if scan_seconds > _UNTHROTTLED_SCAN_SECONDS else 0.0
        changed = [page for page, fingerprint in found.items() if known.get(page) != fingerprint]
        removed = list(known.keys() - found.keys())
        problems = [f"{x}: published memories need their own `source add`" for x in nested]
        if len(found) == MAX_PAGES:
            problems.append(f"any page beyond the first {MAX_PAGES:,}")
        for start in range(0, len(changed), _PAGES_PER_WRITE):
            if seconds is not None and start and time.monotonic() - started > seconds:
                removed += changed[start:]
                delay = 0.0
                break
            fingerprints = {x: found[x] for x in changed[start:][:_PAGES_PER_WRITE]}
            problems += self._index_pages(source, fingerprints, is_portable)
            if progress:
                progress("Reading pages", min(start + _PAGES_PER_WRITE, len(changed)), len(changed))
        if removed := [page for page in removed if page in known]:
            with self._database.write() as tables:
                tables.passages.drop_pages(source, removed)
        self._next_scan_at[source.id], self._fingerprints[source.path] = started + delay, found
        return problems

    def is_due(self, source: Source) -> bool:
        """Whether the throttle allows another scan of the folder."""
        return time.monotonic() >= self._next_scan_at.get(source.id, 0.0)

    def detect_changes(self, refs: Iterable[str]) -> bool:
        """Whether any of these pages changed since the last scan. If so, all folders become due."""
        if all(map(self._is_unchanged, refs)):
            return False
        self._next_scan_at.clear()
        return True

    def _is_unchanged(self, ref: str) -> bool:
        seen = {
            fingerprints.get(ref.removeprefix(f"{folder}/"))
            for folder, fingerprints in self._fingerprints.items()
        } - {None}
        if portable.is_memory_folder(Path(ref).parent.name):
            # A revocation is a new file beside the one that is cited.
            return bool(seen) and all(
                x and portable.matches_fingerprint(Path(ref), x) for x in seen
            )
        try:
            return seen == {_fingerprint(os.lstat(ref))}
        except OSError:
            return False

    def _index_pages(
        self, source: Source, fingerprints: dict[str, str], is_portable: bool
    ) -> list[str]:
        pages, problems = {}, []
        for page in fingerprints:
            try:
                pages[page] = (_read_published if is_portable else _read_page)(
                    Path(source.path, page)
                )
            except (OSError, ValueError) as error:
                reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error
                problems.append(f"{page}: {reason}")
                pages[page] = 0.0, []
        with self._database.write() as tables:
            for page, (modified, parts) in pages.items():
                clean = [(tables.blocklist.redact(x), tables.blocklist.redact(y)) for x, y in parts]
                tables.passages.put_page(source, page, fingerprints[page], modified, clean)
            if is_portable:
                tables.passages.erase_purged()
        return problems


def is_real_directory(folder: Path) -> bool:
    """Whether the path is a directory, and not a symbolic link.

    A checkout can replace the folder with a link to something that the person never bound.
    """
    try:
        return stat.S_ISDIR(folder.lstat().st_mode)
    except OSError:
        return False


def _read_page(path: Path) -> tuple[float, list[tuple[str, str]]]:
    """Return a page's modification time and its redacted (title, text) passages."""
    from afterword.text.chunking import chunk_markdown  # Most recalls find no page changed.

    status = path.stat()
    if status.st_size > MAX_PAGE_BYTES:
        raise ValueError("it is larger than 4 MiB")
    markdown = path.read_text(encoding="utf-8-sig")
    if "\0" in markdown:
        raise UnicodeError  # Most likely UTF-16, in which no secret would be recognized.
    markdown = redact(replace_invalid_characters(markdown))
    parts = [
        (truncate(x.heading or path.stem, _TITLE_CHARACTERS), x.text)
        for x in chunk_markdown(markdown)
    ]
    return status.st_mtime, parts


def _read_published(path: Path) -> tuple[float, list[tuple[str, str]]]:
    """Return a published memory's date, and its whole text as one passage.

    A folder's path means a revoked, expired or withheld memory, which has no passage.
    """
    content = None if portable.is_memory_folder(path.name) else portable.revision(path).content
    if content is None:
        return 0.0, []
    title = truncate(redact(content.title), _TITLE_CHARACTERS)
    return content.date.timestamp(), [(title, redact(content.text))]


def _scan_pages(root: Path, nested: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each page's path below `root` and its fingerprint, without following links.

    Published memories are never read as pages. Skipped portable repositories are appended to
    `nested`.
    """
    stack = [("", str(root))] if is_real_directory(root) else []
    while stack:
        prefix, folder = stack.pop()
        # Also without its repository's marker, which anyone could delete.
        if portable.is_memory_folder(folder.rpartition(os.sep)[2]):
            continue
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
            if portable.MARKER in entries:
                nested.append(prefix)
                continue
            for name, entry in entries.items():
                if (
                    name.startswith(".")
                    or name == "node_modules"
                    or replace_invalid_characters(name) != name
                ):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    stack.append((f"{prefix}{name}/", entry.path))
                elif name.lower().endswith(_SUFFIXES) and entry.is_file(follow_symlinks=False):
                    yield prefix + name, _fingerprint(entry.stat())
        except OSError:
            continue


def _fingerprint(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
