"""Parsing helpers for importers: size-limited reads, and lenient keys and lists."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers.items import ImportIssue, Item, ParsedRow
from afterword.memory.validation import MAX_LABELS
from afterword.records import Author, Kind
from afterword.text.jsonl import has_too_many_tokens

MAX_JSON_BYTES = 64 * 1024 * 1024
_HEAD_BYTES = 256 * 1024

Fields = dict[str, Any]


def read_head(path: Path) -> str:
    """Return the start of a file, for format detection.

    Returns "" for a pipe, since reading would consume it.
    """
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(_HEAD_BYTES).lstrip()


def json_keys(start: str) -> set[str]:
    """Return the normalized keys, at any depth, in the start of a JSON text."""
    return {_normalize_key(key) for key in re.findall(r'"([\w -]{1,40})"\s*:', start)}


def read_text(path: Path, max_bytes: int) -> str:
    """Read a UTF-8 file. Raises InvalidInput, whose message calls it "the file"."""
    try:
        if path.stat().st_size > max_bytes:
            raise InvalidInput(f"the file is larger than {max_bytes >> 20} MiB; split it")
        with path.open(encoding="utf-8-sig") as stream:
            text = stream.read(max_bytes)
    except UnicodeDecodeError:
        raise InvalidInput("the file is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise InvalidInput(f"the file cannot be read: {error.strerror}") from error
    if "\0" in text:
        raise InvalidInput("the file holds NUL bytes; save it as UTF-8 text")
    return text


def read_whole(path: Path) -> str:
    """Read a single-file source. Raises InvalidInput, whose message names the path."""
    try:
        return read_text(path, MAX_JSON_BYTES)
    except InvalidInput as error:
        raise InvalidInput(f"Nothing was imported from {path}: {error}.") from None


def read_json(path: Path) -> object:
    if has_too_many_tokens((text := read_whole(path)).encode()):
        raise InvalidInput(f"{path} has more than a million JSON tokens. Export it in parts.")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not valid JSON: {error}. Export it again.") from None


def normalize_fields(record: object) -> Fields:
    """Return an object's non-empty fields, with keys in lower case and no `_`, `-` or spaces."""
    items = record.items() if isinstance(record, dict) else ()
    return {_normalize_key(str(key)): value for key, value in items if value not in (None, "")}


def json_records(value: object, noun: str) -> Iterator[tuple[str, Fields] | ImportIssue]:
    """Yield each object of a JSON list with its source position."""
    if not isinstance(value, list):
        raise InvalidInput(f"The file has no list of {noun}s. Export it again.")
    for number, each in enumerate(value, 1):
        position = f"{noun} {number}"
        is_object = isinstance(each, dict)
        yield (
            (position, normalize_fields(each))
            if is_object
            else ImportIssue(position, "not an object", "failed")
        )


def as_text(value: object) -> str:
    """Return a string or number as a stripped string, and anything else as ""."""
    return str(value).strip() if isinstance(value, str | int | float) else ""


def split_list(value: object) -> list[str]:
    """Return the distinct non-empty strings of a list or a comma-separated string."""
    items = value if isinstance(value, list) else re.split("[,，]", as_text(value))
    return list(dict.fromkeys(filter(None, map(as_text, items))))


def json_list(value: object) -> list[str]:
    """Return the distinct non-empty strings of a list, a JSON-encoded list or a single value."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return split_list(value if isinstance(value, list) else [value])


def parse_kind(value: object) -> str | None:
    """Return the value in lower case if it names a `Kind`, or else None."""
    return name if (name := as_text(value).lower()) in list(Kind) else None


def memory_items(
    position: str,
    row: Fields,
    *,
    title: object = None,
    tags: Iterable[str] = (),
    folder: Path | None = None,
    project: str | None = None,
    file: Path | None = None,
) -> Iterator[Item]:
    """Yield a memory's item. Excess tags are dropped and reported, so that it still validates."""
    labels = list(dict.fromkeys(tags))
    row = {**row, "title": as_text(title), "tags": labels[:MAX_LABELS]}
    yield ParsedRow(position, row, folder, project, file=file)
    if len(labels) > MAX_LABELS:
        yield ImportIssue(position, f"only the first {MAX_LABELS} tags were kept", "altered")


def edge_item(
    position: str,
    source: object,
    relation: object,
    target: object,
    project: str | None = None,
    author: Author = Author.AGENT,
) -> ParsedRow:
    """Return the item for a graph edge."""
    parts = {"source": as_text(source), "relation": as_text(relation), "target": as_text(target)}
    return ParsedRow(position, {"edge": parts | {"author": author}}, project=project)


def spans_projects(names: Iterable[object]) -> bool:
    """Whether the records name more than one project.

    If not, they go to the importing project, as those of a native single-project export do.
    """
    return len(set(filter(None, map(as_text, names)))) > 1


def with_files(text: str, files: list[str]) -> str:
    """Append a list of files to the text. Those that exist in the project become anchors."""
    return f"{text}\n\nFiles: {', '.join(files)}" if text and files else text


def env_path(name: str) -> list[Path]:
    """Return the path in an environment variable as a list, which is empty if it is unset."""
    return [Path(value).expanduser()] if (value := os.environ.get(name, "").strip()) else []


def _normalize_key(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()
