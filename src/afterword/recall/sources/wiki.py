"""Incremental indexing of bound Markdown folders and files into passages."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from afterword.recall.sources import portable
from afterword.records import Kind, Source
from afterword.store.database import Database
from afterword.store.publishing_ids import PUBLISHED_PREFIX
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.store.wiki import WHOLE_SOURCE, PageText
from afterword.text.escaping import replace_invalid_characters
from afterword.text.portable_labels import Labels, labels_in
from afterword.text.secrets import redact
from afterword.text.titles import truncate

MAX_PAGE_BYTES = 4 * 1024 * 1024
MAX_PAGES = 20_000
_SUFFIXES = (".md", ".markdown")
_PAGES_PER_WRITE = 50
_TITLE_CHARACTERS = 200
_MAX_LABELS, _LABEL_CHARACTERS = 64, 500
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
        # A watched folder that has lost its marker must not turn into a wiki.
        found = dict(islice(pages, MAX_PAGES)) if is_portable or source.is_bound else {}
        scan_seconds = time.monotonic() - started
        delay = scan_seconds * _THROTTLE_FACTOR if scan_seconds > _UNTHROTTLED_SCAN_SECONDS else 0.0
        changed = [page for page, fingerprint in found.items() if known.get(page) != fingerprint]
        removed = self._removed(source, known.keys() - found.keys(), found)
        problems = [f"{x}: published memories need their own `source add`" for x in nested]
        if len(found) == MAX_PAGES:
            problems.append(f"any page beyond the first {MAX_PAGES:,}")
        for start in range(0, len(changed), _PAGES_PER_WRITE):
            if seconds is not None and start and time.monotonic() - started > seconds:
                removed += changed[start:]
                delay = 0.0
                break
            fingerprints = {x: found[x] for x in changed[start:][:_PAGES_PER_WRITE]}
            if is_portable:
                self._index_published(source, fingerprints)
            else:
                problems += self._index_pages(source, fingerprints)
            if progress:
                progress("Reading pages", min(start + _PAGES_PER_WRITE, len(changed)), len(changed))
        if removed := [page for page in removed if page in known]:
            with self._database.write() as tables:
                tables.passages.drop_pages(source, removed)
        self._next_scan_at[source.id], self._fingerprints[source.path] = started + delay, found
        return problems

    def _removed(self, source: Source, missing: set[str], found: Iterable[str]) -> list[str]:
        """Return the missing pages to drop. A teammate's revocation outlasts its deleted folder."""
        # Nobody could overrule a revocation in a checkout that is gone.
        if not missing or not Path(source.path).parent.exists():
            return list(missing)
        with self._database.read() as tables:
            revoked = tables.published.revoked_pages(source)
        return list(missing - (revoked - {page.rpartition("/")[0] for page in found}))

    def record_deleted(self, source: Source, name: str, lineage: portable.Lineage) -> None:
        """Store the revisions of a revoked memory whose folder no scan can find any more."""
        with self._database.write() as tables:
            tables.passages.put_page(source, PUBLISHED_PREFIX + name, "", 0.0, [])
            _put_revisions(tables, source, PUBLISHED_PREFIX + name, lineage)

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
            fingerprints.get(WHOLE_SOURCE if ref == folder else ref.removeprefix(f"{folder}/"))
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

    def _index_pages(self, source: Source, fingerprints: dict[str, str]) -> list[str]:
        pages, problems = {}, []
        for page in fingerprints:
            try:
                pages[page] = _read_page(Path(source.path, page))
            except (OSError, ValueError) as error:
                reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error
                problems.append(f"{page or Path(source.path).name}: {reason}")
                pages[page] = 0.0, []
        with self._database.write() as tables:
            for page, (modified, parts) in pages.items():
                clean = [each.redacted(tables.blocklist.redact) for each in parts]
                tables.passages.put_page(source, page, fingerprints[page], modified, clean)
        return problems

    def _index_published(self, source: Source, fingerprints: dict[str, str]) -> None:
        """Store each memory's revisions without their text, and if it is bound its active head."""
        pages = []
        for page in fingerprints:
            folder, name, *head = page.split("/")
            lineage = portable.lineage(Path(source.path, folder, name))
            is_read = source.is_bound and head and head[0].removesuffix(".md") in lineage.heads
            pages.append((page, lineage, *_read_published(lineage if is_read else None)))
        with self._database.write() as tables:
            for page, lineage, date, parts in pages:
                clean = [each.redacted(tables.blocklist.redact) for each in parts]
                tables.passages.put_page(source, page, fingerprints[page], date, clean)
                _put_revisions(tables, source, page, lineage)
            tables.passages.erase_purged()


def portable_sources(tables: Tables, view: Visibility) -> list[Source]:
    """Return the bound and watched folders that are portable repositories.

    Also those that were at the last scan, since a branch without one has none of its memories.
    """
    return [
        each
        for each in tables.passages.sources(view, watched=True)
        if portable.is_repository(Path(each.path)) or tables.published.has_pages(each)
    ]


def is_real_directory(folder: Path) -> bool:
    """Whether the path is a directory, and not a symbolic link.

    A checkout can replace the folder with a link to something that the person never bound.
    """
    try:
        return stat.S_ISDIR(folder.lstat().st_mode)
    except OSError:
        return False


def is_page_file(path: Path) -> bool:
    """Whether the path is a Markdown file, and neither a symbolic link nor a published memory."""
    return _page_status(path) is not None


def _page_status(path: Path) -> os.stat_result | None:
    if not path.name.lower().endswith(_SUFFIXES) or portable.is_memory_folder(path.parent.name):
        return None
    try:
        status = path.lstat()
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _put_revisions(tables: Tables, source: Source, page: str, lineage: portable.Lineage) -> None:
    if summaries := lineage.summaries(tables.memories.fingerprint):
        is_corrected = any(x.correction for x in lineage.revisions.values())
        tables.passages.put_revisions(source, page, summaries, is_corrected)


def _read_page(path: Path) -> tuple[float, list[PageText]]:
    """Return a page's modification time and its redacted passages."""
    from afterword.text.chunking import chunk_markdown  # Most recalls find no page changed.

    status = path.stat()
    if status.st_size > MAX_PAGE_BYTES:
        raise ValueError("it is larger than 4 MiB")
    markdown = path.read_text(encoding="utf-8-sig")
    if "\0" in markdown:
        raise UnicodeError  # Most likely UTF-16, in which no secret would be recognized.
    markdown = redact(replace_invalid_characters(markdown))
    parts = [
        PageText(truncate(x.heading or path.stem, _TITLE_CHARACTERS), x.text)
        for x in chunk_markdown(markdown)
    ]
    return status.st_mtime, parts


def _read_published(lineage: portable.Lineage | None) -> tuple[float, list[PageText]]:
    """Return a published memory's date, and its whole text as one redacted passage."""
    if lineage is None or (content := lineage.content) is None:
        return 0.0, []

    def clean(labels: Iterable[str], *, is_id: bool) -> tuple[str, ...]:
        lines = (" ".join(replace_invalid_characters(x).splitlines()) for x in labels)
        return tuple(redact(x, is_id=is_id)[:_LABEL_CHARACTERS] for x in islice(lines, _MAX_LABELS))

    tags, triggers, anchors = labels_in(content.tags)
    labels = Labels(
        clean(tags, is_id=True), clean(triggers, is_id=False), clean(anchors, is_id=True)
    )
    part = PageText(
        truncate(redact(content.title), _TITLE_CHARACTERS),
        redact(content.text),
        # The kind is rendered without quotes, so it cannot be just any text.
        content.kind if content.kind in list(Kind) else Kind.FACT.value,
        "\n".join(labels.as_tags()),
        content.expires.timestamp() if content.expires else None,
    )
    return content.date.timestamp(), [part]


def _scan_pages(root: Path, nested: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each page's path below `root` and its fingerprint, without following links.

    Published memories are never read as pages. Skipped portable repositories are appended to
    `nested`.
    """
    if status := _page_status(root):
        yield WHOLE_SOURCE, _fingerprint(status)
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
