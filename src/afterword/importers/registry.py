"""The formats that `afterword import` knows, and which of them a path holds."""

import re
from contextlib import suppress
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.history import logs
from afterword.importers import parsing, predecessors
from afterword.importers.formats import (
    basic_memory,
    claude_code,
    claude_mem,
    markdown_export,
    markdown_notes,
    mcp_memory,
    mem0,
    respire,
)
from afterword.importers.items import Format
from afterword.importers.native import jsonl
from afterword.locations import LEGACY_FILE
from afterword.store.external import sqlite_import
from afterword.text.jsonl import parse_object

FORMATS: tuple[Format, ...] = (
    # Its files have the names of dsh-memory's, and a first line that no other has.
    markdown_export.FORMAT,
    *predecessors.FORMATS,
    claude_mem.DATABASE,
    claude_mem.EXPORT,
    mcp_memory.FORMAT,
    mem0.JSON,
    respire.FORMAT,
    mem0.MARKDOWN,
    claude_code.FORMAT,
    basic_memory.FORMAT,
    markdown_notes.FORMAT,
)
"""All but the two below, the most specific first."""

NATIVE = Format(
    "Afterword JSON Lines",
    lambda path: not path.is_dir(),
    lambda path, _: jsonl.read(path),
    name="native",
)
LOGS = Format("session logs", lambda path: _holds_logs(path), lambda *_: iter(()), name="logs")
"""A harvest reads these, so they yield no items."""

_NATIVE_KEYS = {"text", "edge", "setting", "exclude"}
_LEGACY_TABLES = {"l1_records", "l0_conversations"}


def recognize(path: Path) -> list[Format]:
    """One format, or two for Claude Code's own folders. Raises InvalidInput if there is none."""
    if _is_native(path):
        return [NATIVE]
    found = next((each for each in FORMATS if each.recognizes(path)), None)
    if found not in (None, claude_code.FORMAT, basic_memory.FORMAT, markdown_notes.FORMAT):
        return [found]
    _refuse_legacy(path)
    # A host's folder has instructions in Markdown besides its logs, and those are no notes.
    if LOGS.recognizes(path):
        return [LOGS, found] if found is claude_code.FORMAT else [LOGS]
    if found:
        return [found]
    if path.is_dir():
        if any(logs.find_logs(path)):
            return [LOGS]
        raise InvalidInput(f"{path} holds no session logs, notes or known memory. Name a file.")
    if _is_array(path):
        raise InvalidInput(
            f"{path} is one JSON array, in no format that Afterword knows. JSON Lines has one "
            "object with a `text` on each line, and no brackets or commas between them. "
            "`jq -c '.[]' FILE > records.jsonl` converts it."
        )
    is_document = re.search(r"(?m)^[\[{] *$|\A\[\s*[{\]]", parsing.head(path))
    if sqlite_import.is_database(path) or (is_document and not _has_object_lines(path)):
        raise InvalidInput(
            f"{path} is in no format that Afterword knows. Remove any text around its JSON, "
            "or write its records as JSON Lines, one object with a `text` on each line, or give "
            f"--format: {', '.join(_by_name())}."
        )
    return [NATIVE]


def named(name: str) -> Format:
    if (found := _by_name().get(name.strip().lower())) is None:
        raise InvalidInput(f"{name!r} is not a format. Give one of: {', '.join(_by_name())}.")
    return found


def _by_name() -> dict[str, Format]:
    every = (NATIVE, LOGS, *FORMATS)
    return {each.name or re.sub(r"\W+", "-", each.title.lower()): each for each in every}


def _is_native(path: Path) -> bool:
    """Asked first, since a memory's text can quote any other format."""
    if not (path.is_file() or path.is_dir()):
        return True  # A pipe, which a look at its start would use up.
    with suppress(InvalidInput):
        first = parse_object(parsing.head(path).partition("\n")[0].encode())
        return bool(parsing.fields(first).keys() & _NATIVE_KEYS) and not logs.is_log(path)
    return False


def _is_array(path: Path) -> bool:
    """Not JSON Lines of which only the first is an array."""
    start = parsing.head(path)
    is_first_of_many = start.partition("\n")[0].rstrip().endswith("]") and _has_object_lines(path)
    return bool(re.match(r"\[\s*\{", start)) and not is_first_of_many


def _has_object_lines(path: Path) -> bool:
    return bool(re.search(r"(?m)^\{.*\}\s*$", parsing.head(path)))


def _holds_logs(path: Path) -> bool:
    files = logs.find_logs(path) if path.is_dir() else [path]
    return any(file.is_file() and logs.is_log(file) for file in files)


def _refuse_legacy(path: Path) -> None:
    file = path / LEGACY_FILE if path.is_dir() else path
    if sqlite_import.is_database(file) and sqlite_import.tables(file) & _LEGACY_TABLES:
        raise InvalidInput(
            f"{file} is a legacy TencentDB database, which is searched where it is and never "
            f"imported. Bind it with `afterword source add {file}`."
        )
