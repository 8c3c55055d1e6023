"""Claude Code's auto memory: `projects/<folder>/memory/`, a file for each memory and an index."""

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
from afterword.importers.items import Format, Item, LeftOut
from afterword.importers.markdown_files import Page, find_pages, read_pages, split_front_matter
from afterword.importers.parsing import Fields, fields, word
from afterword.runtime import Workspace

_INDEX = "MEMORY.md"
_KINDS = {"user": "preference", "feedback": "preference", "project": "fact", "reference": "fact"}
_POINTER = r"\[[^\]]*\]\([^)]*\.md\)"
_SAMPLED_FILES = 20
_MOST_LISTED_FOLDERS = 200


def _memory_folders(path: Path) -> list[Path]:
    """Those at or under Claude Code's home, its `projects`, or one of them."""
    patterns = ("memory", "*/memory", "projects/*/memory")
    found = [path, *(x for pattern in patterns for x in sorted(path.glob(pattern)))]
    return [x for x in found if _is_in_place(x) and any(find_pages(x))]


def _is_in_place(folder: Path) -> bool:
    parts = folder.resolve().parts[-3:]
    # The name of an absolute path's folder begins with that of its root.
    return parts[::2] == ("projects", "memory") and bool(re.match("-|[A-Za-z]--", parts[1]))


def _recognizes(path: Path) -> bool:
    if _memory_folders(path) if path.is_dir() else _is_in_place(path.parent):
        return True
    # Moved by the `autoMemoryDirectory` setting, or copied.
    if path.is_dir() and not (path / _INDEX).is_file():
        return False
    pages = islice(find_pages(path), _SAMPLED_FILES)
    fronts = (split_front_matter(parsing.head(each))[0] for each in pages)
    # People's own notes have types too, but other keys besides.
    return any(_type(x) in _KINDS and not x.keys() & {"title", "tags", "permalink"} for x in fronts)


def _read(path: Path, workspace: Workspace) -> Iterator[Item]:
    sources = _memory_folders(path) or [path]
    for source in sources:
        inside = (source if source.is_dir() else source.parent).resolve()
        folder = name = None
        if _is_in_place(inside):
            folder = _project_folder(inside.parent, workspace.cwd)
            name = inside.parent.name.lstrip("-")
        for page in read_pages(source, f"{inside.parent.name}/" if source != path else ""):
            if isinstance(page, LeftOut):
                yield page
                continue
            for place, title, row in _memories(page):
                row |= {"id": "claude-code", "ref": page.path.name, "trust": "agent", **page.dates}
                yield from parsing.memory(
                    place, row, title=title, folder=folder, project=name, file=page.file
                )
            if not page.body.strip() and "description" not in page.front:
                yield LeftOut(page.name, "the file is empty")


def _memories(page: Page) -> Iterator[tuple[str, str, Fields]]:
    if page.path.name != _INDEX and page.front:
        description = word(page.front.get("description"))
        if text := page.body.strip() or description:
            title = description or word(page.front.get("name"))
            yield page.name, title, {"text": text, "kind": _KINDS.get(_type(page.front))}
        return
    # An index can hold notes of its own, and a file without front matter a whole topic.
    for entry in markdown_notes.entries(page):
        if not (page.path.name == _INDEX and re.match(_POINTER, entry.text)):
            yield page.place(entry.line), entry.heading, {"text": entry.text}


def _type(front: Fields) -> str:
    return word(front.get("type") or fields(front.get("metadata")).get("type")).lower()


def _project_folder(home: Path, cwd: Path) -> Path | None:
    """The folder that `home` is named after. Its name alone cannot be turned back into a path."""
    for folder in (cwd, *cwd.parents):
        if _slug(str(folder)) == home.name:
            return folder
    for log in islice(logs.find_logs(home), _SAMPLED_FILES):
        with suppress(InvalidInput):
            if (header := header_of(log)) and header.cwd:
                for folder in (Path(header.cwd), *Path(header.cwd).parents):
                    if folder.is_absolute() and _slug(str(folder)) == home.name:
                        return folder
    # Logs are deleted after a month, so look for the one folder that has this name.
    found, waiting = list[Path](), [Path(cwd.anchor)]
    for folder in islice(waiting, _MOST_LISTED_FOLDERS):
        with suppress(OSError):
            for each in folder.iterdir():
                if f"{home.name}-".startswith(f"{_slug(str(each))}-") and each.is_dir():
                    (found if _slug(str(each)) == home.name else waiting).append(each)
    return found[0] if len(found) == 1 else None


def _slug(path: str) -> str:
    return re.sub("[^A-Za-z0-9]", "-", path)


def _usual_places() -> list[Path]:
    return [x for projects in logs.log_folders()["claude-code"] for x in _memory_folders(projects)]


FORMAT = Format("Claude Code auto memory", _recognizes, _read, _usual_places, name="claude-code")
