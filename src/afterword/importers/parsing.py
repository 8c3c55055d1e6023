"""What the readers of other tools' files share: bounded reads, and loose keys and lists."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers.items import Found, Item, LeftOut
from afterword.memory.validation import MAX_LABELS
from afterword.records import Author, Kind
from afterword.text.jsonl import has_too_many_tokens

MAX_JSON_BYTES = 64 * 1024 * 1024
_HEAD_BYTES = 256 * 1024

Fields = dict[str, Any]


def head(path: Path) -> str:
    """The start of a file, to recognize it by. A pipe has none, since reading would use it up."""
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(_HEAD_BYTES).lstrip()


def json_keys(start: str) -> set[str]:
    """The keys, at any depth, in the start of a JSON text."""
    return {_plain(key) for key in re.findall(r'"([\w -]{1,40})"\s*:', start)}


def read_text(path: Path, most_bytes: int) -> str:
    """Raises InvalidInput, whose message is about "the file"."""
    try:
        if path.stat().st_size > most_bytes:
            raise InvalidInput(f"the file is larger than {most_bytes >> 20} MiB; split it")
        with path.open(encoding="utf-8-sig") as stream:
            text = stream.read(most_bytes)
    except UnicodeDecodeError:
        raise InvalidInput("the file is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise InvalidInput(f"the file cannot be read: {error.strerror}") from error
    if "\0" in text:
        raise InvalidInput("the file holds NUL bytes; save it as UTF-8 text")
    return text


def read_whole(path: Path) -> str:
    """The text of a source that is one file."""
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


def fields(record: object) -> Fields:
    """An object's filled fields, under keys in lower case and without `_`, `-` or spaces."""
    items = record.items() if isinstance(record, dict) else ()
    return {_plain(str(key)): value for key, value in items if value not in (None, "")}


def records(given: object, noun: str) -> Iterator[tuple[str, Fields] | LeftOut]:
    """Each object of a JSON list with its place."""
    if not isinstance(given, list):
        raise InvalidInput(f"The file has no list of {noun}s. Export it again.")
    for number, each in enumerate(given, 1):
        place = f"{noun} {number}"
        is_object = isinstance(each, dict)
        yield (place, fields(each)) if is_object else LeftOut(place, "not an object", "failed")


def word(value: object) -> str:
    """A text or a number as text, and anything else as none."""
    return str(value).strip() if isinstance(value, str | int | float) else ""


def words(value: object) -> list[str]:
    """From a list, or from comma-separated text."""
    items = value if isinstance(value, list) else re.split("[,，]", word(value))
    return list(dict.fromkeys(filter(None, map(word, items))))


def listed(value: object) -> list[str]:
    """From a list, or from a column that holds one as JSON."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return words(value if isinstance(value, list) else [value])


def kind(value: object) -> str | None:
    """The name, if it is that of one of our kinds."""
    return name if (name := word(value).lower()) in list(Kind) else None


def memory(
    place: str,
    row: Fields,
    *,
    title: object = None,
    tags: Iterable[str] = (),
    folder: Path | None = None,
    project: str | None = None,
    file: Path | None = None,
) -> Iterator[Item]:
    """A record whose tags are made to fit, since they must not cost it its place."""
    labels = list(dict.fromkeys(tags))
    row = {**row, "title": word(title), "tags": labels[:MAX_LABELS]}
    yield Found(place, row, folder, project, file=file)
    if len(labels) > MAX_LABELS:
        yield LeftOut(place, f"only the first {MAX_LABELS} tags were kept", "altered")


def edge(
    place: str,
    source: object,
    relation: object,
    target: object,
    project: str | None = None,
    author: Author = Author.AGENT,
) -> Found:
    parts = {"source": word(source), "relation": word(relation), "target": word(target)}
    return Found(place, {"edge": parts | {"author": author}}, project=project)


def spans_projects(names: Iterable[object]) -> bool:
    """An export of one project goes where it is imported, as our own does."""
    return len(set(filter(None, map(word, names)))) > 1


def with_files(text: str, files: list[str]) -> str:
    """Named in the text, those that the project has become anchors and the others do no harm."""
    return f"{text}\n\nFiles: {', '.join(files)}" if text and files else text


def variable_path(name: str) -> list[Path]:
    return [Path(value).expanduser()] if (value := os.environ.get(name, "").strip()) else []


def _plain(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()
