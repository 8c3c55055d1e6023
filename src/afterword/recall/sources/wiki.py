"""Keeps the passages of bound Markdown folders in step with their files."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from afterword.recall.sources import portable
from afterword.records import Source
from afterword.store.database import Database
from afterword.text.display import shortened, well_formed
from afterword.text.secrets import redact

MAX_PAGE_BYTES = 4 * 1024 * 1024
MAX_PAGES = 20_000
_SUFFIXES = (".md", ".markdown")
_PAGES_PER_WRITE = 50
_TITLE_CHARACTERS = 200
# A host looks at a folder again after this many times as long as the last look took. So a small
# one is always current, and a large one costs at most this fraction of the time.
_REST_FACTOR = 20
_QUICK_SECONDS = 0.003


class Wiki:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._rest_until: dict[str, float] = {}
        self._seen: dict[str, dict[str, str]] = {}

    def refresh(
        self,
        source: Source,
        *,
        seconds: float | None = None,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> list[str]:
        """Read what has changed, and return why any page could not be read.

        If `seconds` run out, the changed pages that are left are dropped: absent, but not stale.
        """
        started = time.monotonic()
        with self._database.read() as tables:
            known = tables.passages.stamps(source)
        root, until = Path(source.path), None if seconds is None else started + seconds
        nested: list[str] = []
        is_portable = portable.is_repository(root)
        pages = portable.pages(root, known, until) if is_portable else _pages(root, nested)
        found = dict(islice(pages, MAX_PAGES))
        looked = time.monotonic() - started
        rest = looked * _REST_FACTOR if looked > _QUICK_SECONDS else 0.0
        changed = [page for page, stamp in found.items() if known.get(page) != stamp]
        gone = list(known.keys() - found.keys())
        problems = [f"{x}: published memories need their own `source add`" for x in nested]
        if len(found) == MAX_PAGES:
            problems.append(f"any page beyond the first {MAX_PAGES:,}")
        for start in range(0, len(changed), _PAGES_PER_WRITE):
            if seconds is not None and start and time.monotonic() - started > seconds:
                gone += changed[start:]
                rest = 0.0
                break
            stamps = {x: found[x] for x in changed[start:][:_PAGES_PER_WRITE]}
            problems += self._read(source, stamps, is_portable)
            if progress:
                progress("Reading pages", min(start + _PAGES_PER_WRITE, len(changed)), len(changed))
        if gone := [page for page in gone if page in known]:
            with self._database.write() as tables:
                tables.passages.drop_pages(source, gone)
        self._rest_until[source.id], self._seen[source.path] = started + rest, found
        return problems

    def is_due(self, source: Source) -> bool:
        return time.monotonic() >= self._rest_until.get(source.id, 0.0)

    def notice_changes(self, refs: Iterable[str]) -> bool:
        """Whether any of these pages changed since the last look, which makes all folders due."""
        if all(map(self._is_as_seen, refs)):
            return False
        self._rest_until.clear()
        return True

    def _is_as_seen(self, ref: str) -> bool:
        seen = {
            stamps.get(ref.removeprefix(f"{folder}/")) for folder, stamps in self._seen.items()
        } - {None}
        if portable.is_memory_folder(Path(ref).parent.name):
            # A revocation is a new file beside the one that is cited.
            return bool(seen) and all(x and portable.is_as_stamped(Path(ref), x) for x in seen)
        try:
            return seen == {_stamp(os.lstat(ref))}
        except OSError:
            return False

    def _read(self, source: Source, stamps: dict[str, str], is_portable: bool) -> list[str]:
        pages, problems = {}, []
        for page in stamps:
            try:
                pages[page] = (_published if is_portable else _parts)(Path(source.path, page))
            except (OSError, ValueError) as error:
                reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error
                problems.append(f"{page}: {reason}")
                pages[page] = 0.0, []
        with self._database.write() as tables:
            for page, (modified, parts) in pages.items():
                clean = [(tables.screens.redact(x), tables.screens.redact(y)) for x, y in parts]
                tables.passages.put_page(source, page, stamps[page], modified, clean)
            if is_portable:
                tables.passages.erase_purged()
        return problems


def is_there(folder: Path) -> bool:
    """A link in its place, as a checkout can bring, leads to what the person never bound."""
    try:
        return stat.S_ISDIR(folder.lstat().st_mode)
    except OSError:
        return False


def _parts(path: Path) -> tuple[float, list[tuple[str, str]]]:
    from afterword.text.chunking import sections  # Most recalls find no page changed.

    status = path.stat()
    if status.st_size > MAX_PAGE_BYTES:
        raise ValueError("it is larger than 4 MiB")
    markdown = path.read_text(encoding="utf-8-sig")
    if "\0" in markdown:
        raise UnicodeError  # Most likely UTF-16, in which no secret would be recognized.
    markdown = redact(well_formed(markdown))
    parts = [
        (shortened(x.heading or path.stem, _TITLE_CHARACTERS), x.text) for x in sections(markdown)
    ]
    return status.st_mtime, parts


def _published(path: Path) -> tuple[float, list[tuple[str, str]]]:
    """A memory stays whole. A folder stands for one that is revoked, expired or withheld."""
    content = None if portable.is_memory_folder(path.name) else portable.revision(path).content
    if content is None:
        return 0.0, []
    title = shortened(redact(content.title), _TITLE_CHARACTERS)
    return content.date.timestamp(), [(title, redact(content.text))]


def _pages(root: Path, nested: list[str]) -> Iterator[tuple[str, str]]:
    """Each page's path below `root`, and its stamp. Links are not followed out of the folder.

    Published memories are never read as pages. `nested` gets the repositories passed over.
    """
    waiting = [("", str(root))] if is_there(root) else []
    while waiting:
        prefix, folder = waiting.pop()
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
                if name.startswith(".") or name == "node_modules" or well_formed(name) != name:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append((f"{prefix}{name}/", entry.path))
                elif name.lower().endswith(_SUFFIXES) and entry.is_file(follow_symlinks=False):
                    yield prefix + name, _stamp(entry.stat())
        except OSError:
            continue


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
