"""Keeps the passages of bound Markdown folders in step with their files."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from afterword.records import Source
from afterword.store.database import Database
from afterword.text.display import shortened, well_formed
from afterword.text.secrets import redact

MAX_PAGE_BYTES = 4 * 1024 * 1024
MAX_PAGES = 20_000
_SUFFIXES = (".md", ".markdown")
_PAGES_PER_WRITE = 50
_TITLE_CHARACTERS = 200
# A folder is looked at again after this many times as long as the last look took. So a small one
# is always current, and a large one costs at most this fraction of the time.
_REST_FACTOR = 20
_QUICK_SECONDS = 0.003


class Wiki:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._rest_until: dict[str, float] = {}

    def refresh(
        self,
        source: Source,
        *,
        seconds: float | None = None,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> list[str]:
        """Read what has changed, and return why any page could not be read.

        Changed pages are dropped first. So if `seconds` run out, some are absent but none is stale.
        """
        started = time.monotonic()
        with self._database.reading() as tables:
            known = tables.passages.stamps(source)
        found = dict(_pages(Path(source.path)))
        looked = time.monotonic() - started
        rest = looked * _REST_FACTOR if looked > _QUICK_SECONDS else 0.0
        changed = [page for page, stamp in found.items() if known.get(page) != stamp]
        gone, problems = list(known.keys() - found.keys()), []
        for start in range(0, len(changed), _PAGES_PER_WRITE):
            if seconds is not None and start and time.monotonic() - started > seconds:
                gone += changed[start:]
                rest = 0.0
                break
            problems += self._read(
                source, {x: found[x] for x in changed[start:][:_PAGES_PER_WRITE]}
            )
            if progress:
                progress("Reading pages", min(start + _PAGES_PER_WRITE, len(changed)), len(changed))
        if gone := [page for page in gone if page in known]:
            with self._database.writing() as tables:
                tables.passages.drop_pages(source, gone)
        self._rest_until[source.id] = started + rest
        return problems

    def is_due(self, source: Source) -> bool:
        return time.monotonic() >= self._rest_until.get(source.id, 0.0)

    def _read(self, source: Source, stamps: dict[str, str]) -> list[str]:
        pages, problems = {}, []
        for page in stamps:
            try:
                pages[page] = _parts(Path(source.path, page))
            except (OSError, ValueError) as error:
                reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error
                problems.append(f"{page}: {reason}")
                pages[page] = 0.0, []
        with self._database.writing() as tables:
            for page, (modified, parts) in pages.items():
                tables.passages.put_page(source, page, stamps[page], modified, parts)
        return problems


def _parts(path: Path) -> tuple[float, list[tuple[str, str]]]:
    from afterword.text.sections import sections  # Most recalls find no page changed.

    status = path.stat()
    if status.st_size > MAX_PAGE_BYTES:
        raise ValueError("it is larger than 4 MiB")
    markdown = redact(well_formed(path.read_text(encoding="utf-8-sig")))
    parts = [
        (shortened(x.heading or path.stem, _TITLE_CHARACTERS), x.text) for x in sections(markdown)
    ]
    return status.st_mtime, parts


def _pages(root: Path) -> Iterator[tuple[str, str]]:
    """Each page's path below `root`, and its stamp. Links are not followed out of the folder."""
    waiting, count = [("", str(root))], 0
    while waiting and count < MAX_PAGES:
        prefix, folder = waiting.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    name = entry.name
                    if name.startswith(".") or name == "node_modules" or well_formed(name) != name:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append((f"{prefix}{name}/", entry.path))
                    elif name.lower().endswith(_SUFFIXES) and entry.is_file(follow_symlinks=False):
                        status, count = entry.stat(), count + 1
                        yield (
                            prefix + name,
                            f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}",
                        )
        except OSError:
            continue
