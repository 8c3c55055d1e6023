"""Importer for Claude Code's auto memory.

Each `projects/<folder>/memory/` has one file per memory, and an index.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.history import logs
from afterword.history.logs.reader import header_of
from afterword.importers import parsing
from afterword.importers.formats import markdown_notes
from afterword.importers.items import Format, ImportIssue, Item
from afterword.importers.markdown_files import (
    MarkdownPage,
    find_pages,
    read_pages,
    split_front_matter,
)
from afterword.importers.parsing import Fields, as_text, normalize_fields
from afterword.runtime.workspace import Workspace

_INDEX = "MEMORY.md"
_KINDS = {"user": "preference", "feedback": "preference", "project": "fact", "reference": "fact"}
_INDEX_LINK = r"\[[^\]]*\]\([^)]*\.md\)"
_SAMPLED_FILES = 20
_MAX_LISTED_FOLDERS = 200


def _memory_folders(path: Path) -> list[Path]:
    """Return the memory folders at or under `path`.

    `path` can be Claude Code's home, its `projects` folder, one project or a memory folder.
    """
    patterns = ("memory", "*/memory", "projects/*/memory")
    found = [path, *(x for pattern in patterns for x in sorted(path.glob(pattern)))]
    return [x for x in found if _is_memory_folder(x) and any(find_pages(x))]


def _is_memory_folder(folder: Path) -> bool:
    parts = folder.resolve().parts[-3:]
    # The slug of an absolute path starts with that of its root: `-`, or `C--` on Windows.
    return parts[::2] == ("projects", "memory") and bool(re.match("-|[A-Za-z]--", parts[1]))


def _recognizes(path: Path) -> bool:
    if _memory_folders(path) if path.is_dir() else _is_memory_folder(path.parent):
        return True
    # Moved by the `autoMemoryDirectory` setting, or copied.
    if path.is_dir() and not (path / _INDEX).is_file():
        return False
    pages = islice(find_pages(path), _SAMPLED_FILES)
    front_matters = (split_front_matter(parsing.read_head(each))[0] for each in pages)
    # Ordinary Markdown notes can have a `type` too, but they also have these other keys.
    return any(
        _type(x) in _KINDS and not x.keys() & {"title", "tags", "permalink"} for x in front_matters
    )


def _read(path: Path, workspace: Workspace) -> Iterator[Item]:
    sources = _memory_folders(path) or [path]
    for source in sources:
        directory = (source if source.is_dir() else source.parent).resolve()
        folder = name = None
        if _is_memory_folder(directory):
            folder = _project_folder(directory.parent, workspace.cwd)
            name = directory.parent.name.lstrip("-")
        for page in read_pages(source, f"{directory.parent.name}/" if source != path else ""):
            if isinstance(page, ImportIssue):
                yield page
                continue
            for position, title, row in _memories(page):
                row |= {"id": "claude-code", "ref": page.path.name, "trust": "agent", **page.dates}
                yield from parsing.memory_items(
                    position, row, title=title, folder=folder, project=name, file=page.file
                )
            if not page.body.strip() and "description" not in page.front_matter:
                yield ImportIssue(page.name, "the file is empty")


def _memories(page: MarkdownPage) -> Iterator[tuple[str, str, Fields]]:
    """Yield the source position, title and fields of each memory in the file."""
    if page.path.name != _INDEX and page.front_matter:
        description = as_text(page.front_matter.get("description"))
        if text := page.body.strip() or description:
            title = description or as_text(page.front_matter.get("name"))
            yield page.name, title, {"text": text, "kind": _KINDS.get(_type(page.front_matter))}
        return
    # The index can contain entries of its own, and a file without front matter a whole topic.
    for entry in markdown_notes.split_entries(page):
        if not (page.path.name == _INDEX and re.match(_INDEX_LINK, entry.text)):
            yield page.position(entry.line), entry.heading, {"text": entry.text}


def _type(front: Fields) -> str:
    return as_text(front.get("type") or normalize_fields(front.get("metadata")).get("type")).lower()


def _project_folder(log_folder: Path, cwd: Path) -> Path | None:
    """Return the folder whose slug is the name of `log_folder`, or None.

    Slugs are lossy, so this tries the working directory, the session logs and the file system.
    """
    for folder in (cwd, *cwd.parents):
        if _slug(str(folder)) == log_folder.name:
            return folder
    for log in islice(logs.find_logs(log_folder), _SAMPLED_FILES):
        with suppress(InvalidInput):
            if (header := header_of(log)) and header.cwd:
                for folder in (Path(header.cwd), *Path(header.cwd).parents):
                    if folder.is_absolute() and _slug(str(folder)) == log_folder.name:
                        return folder
    # Session logs are deleted after a month, so search the file system for a unique match.
    found, queue = list[Path](), [Path(cwd.anchor)]
    for folder in islice(queue, _MAX_LISTED_FOLDERS):
        with suppress(OSError):
            for each in folder.iterdir():
                if f"{log_folder.name}-".startswith(f"{_slug(str(each))}-") and each.is_dir():
                    (found if _slug(str(each)) == log_folder.name else queue).append(each)
    return found[0] if len(found) == 1 else None


def _slug(path: str) -> str:
    return re.sub("[^A-Za-z0-9]", "-", path)


def _default_paths() -> list[Path]:
    return [x for projects in logs.log_folders()["claude-code"] for x in _memory_folders(projects)]


FORMAT = Format(
    "Claude Code auto memory",
    _recognizes,
    _read,
    _default_paths,
    name="claude-code",
    order=200,
    session_logs="also",
)
