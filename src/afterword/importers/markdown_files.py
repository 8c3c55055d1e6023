"""Finds Markdown files, and reads their front matter and dates."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.importers.items import ImportIssue
from afterword.importers.parsing import Fields, as_text, normalize_fields, read_text
from afterword.text.chunking import front_matter_length
from afterword.text.escaping import replace_invalid_characters

MAX_PAGES = 50_000
MAX_PAGE_BYTES = 4 * 1024 * 1024
_MAX_YAML_CHARACTERS = 16 * 1024
_NULLS = ("null", "Null", "NULL", "~")
_SUFFIXES = (".md", ".markdown")


@dataclass(frozen=True)
class MarkdownPage:
    """A parsed Markdown file."""

    path: Path
    name: str
    """The path relative to the imported folder."""
    front_matter: Fields
    body: str
    """The text, with the front matter replaced by blank lines to preserve line numbers."""
    dates: Fields
    """`created` and `updated`."""

    @cached_property
    def file(self) -> Path:
        """The resolved path, which does not depend on where the import is run."""
        return self.path.resolve()

    def position(self, line: int) -> str:
        return f"{self.name} line {line}"


def find_pages(path: Path) -> Iterator[Path]:
    """Yield the Markdown files at or under `path`.

    Skips hidden files and folders, symlinks to folders, and `node_modules`.
    """
    if not path.is_dir() and path.suffix.lower() in _SUFFIXES:
        yield path
    for folder, folders, files in os.walk(path):
        folders[:] = sorted(x for x in folders if x[0] != "." and x != "node_modules")
        names = (x for x in sorted(files) if x[0] != "." and x.lower().endswith(_SUFFIXES))
        yield from filter(Path.is_file, (Path(folder, x) for x in names))


def read_pages(path: Path, prefix: str = "") -> Iterator[MarkdownPage | ImportIssue]:
    files = list(islice(find_pages(path), MAX_PAGES + 1)) if path.is_dir() else [path]
    if len(files) > MAX_PAGES:
        raise InvalidInput(f"{path} holds over {MAX_PAGES:,} pages. Import its folders one by one.")
    for file in files:
        name = prefix + replace_invalid_characters(
            file.relative_to(path.parent if file == path else path).as_posix()
        )
        try:
            front, body = split_front_matter(read_text(file, MAX_PAGE_BYTES))
            yield MarkdownPage(file, name, front, body, _dates(file, front))
        except InvalidInput as error:
            yield ImportIssue(name, str(error), "failed")


def split_front_matter(text: str) -> tuple[Fields, str]:
    """Return the parsed front matter, and the text with that replaced by blank lines."""
    lines = text.split("\n")
    start = next((n for n, line in enumerate(lines) if line.strip()), 0)
    end = start + front_matter_length(lines[start:])
    front = _parse_yaml(lines[start + 1 : end - 1]) if end > start else {}
    front = {name: value for name, value in front.items() if value not in _NULLS}
    return front, "\n" * end + "\n".join(lines[end:])


def parse_key_values(lines: list[str]) -> Fields:
    """Parse the lines of the form `key: value`."""
    pairs = (line.partition(":") for line in lines)
    return normalize_fields(
        {key: value.strip().strip("\"'") for key, colon, value in pairs if colon}
    )


def _parse_yaml(lines: list[str]) -> Fields:
    from ruamel.yaml import YAML  # Slow to import.
    from ruamel.yaml.error import YAMLError

    if len(text := "\n".join(lines)) <= _MAX_YAML_CHARACTERS:
        try:
            # The base loader builds only strings, lists and mappings, so dates stay as typed.
            return normalize_fields(YAML(typ="base", pure=True).load(text))
        except (YAMLError, RecursionError, ValueError, TypeError, AssertionError):
            pass
    # Models and people write `description: a: b`, which is invalid YAML.
    return parse_key_values(lines)


def _dates(file: Path, front: Fields) -> Fields:
    """Return `created` and `updated`, from the front matter, the file's name or its mtime."""

    def first_value(*names: str) -> str | None:
        return next(filter(None, (as_text(front.get(name)) for name in names)), None)

    in_name = re.match(r"(19|20)\d\d-(0\d|1[0-2])-[0-3]\d", file.name)
    created = first_value("created", "createdat", "date") or (in_name and in_name[0])
    updated = first_value("modified", "updated", "updatedat") or created
    last = updated or datetime.fromtimestamp(file.stat().st_mtime, UTC)
    return {"created": created or last, "updated": last}
