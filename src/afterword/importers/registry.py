"""Discovers the import formats in `formats/`, and detects which one a path has."""

import importlib
import pkgutil
import re
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from afterword.errors import InvalidInput
from afterword.history import logs
from afterword.importers import formats, parsing
from afterword.importers.items import Format, ManualExport
from afterword.importers.native import jsonl
from afterword.locations import TENCENTDB_FILE
from afterword.store.external import sqlite_import
from afterword.text.jsonl import parse_object

NATIVE = Format(
    "Afterword JSON Lines",
    lambda path: not path.is_dir(),
    lambda path, _: jsonl.read(path),
    name="native",
)
LOGS = Format("session logs", lambda path: _contains_logs(path), lambda *_: iter(()), name="logs")
"""Session logs are read by a harvest, so this format yields no items."""

_NATIVE_KEYS = {"text", "edge", "setting", "exclude"}
_TENCENTDB_TABLES = {"l1_records", "l0_conversations"}

_Definition = TypeVar("_Definition", Format, ManualExport)


def all_formats() -> list[Format]:
    """Return all formats but `NATIVE` and `LOGS`, in detection order."""
    return _discover(Format)


def manual_exports() -> list[ManualExport]:
    """Return the tools that the person has to export from before an import."""
    return _discover(ManualExport)


def _discover(kind: type[_Definition]) -> list[_Definition]:
    """Return the top-level values of this type in all modules under `formats/`, in order."""
    modules = pkgutil.walk_packages(formats.__path__, f"{formats.__name__}.")
    found = {
        value
        for module in modules
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, kind)
    }
    return sorted(found, key=lambda each: (each.order, each.title))


def detect_formats(path: Path) -> list[Format]:
    """Detect the format of `path`. Raises InvalidInput if there is none.

    Returns one format, or two for Claude Code's folders, which have session logs and memory.
    """
    if _is_native(path):
        return [NATIVE]
    found = next((each for each in all_formats() if each.recognizes(path)), None)
    if found and found.session_logs == "ignored":
        return [found]
    _reject_tencentdb(path)
    # A host's folder has Markdown instructions beside its logs, which are not notes to import.
    if LOGS.recognizes(path):
        return [LOGS, found] if found and found.session_logs == "also" else [LOGS]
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
    is_document = re.search(r"(?m)^[\[{] *$|\A\[\s*[{\]]", parsing.read_head(path))
    if sqlite_import.is_database(path) or (is_document and not _has_object_lines(path)):
        raise InvalidInput(
            f"{path} is in no format that Afterword knows. Remove any text around its JSON, "
            "or write its records as JSON Lines, one object with a `text` on each line, or give "
            f"--format: {', '.join(_by_name())}."
        )
    return [NATIVE]


def get_format(name: str) -> Format:
    """Return the format with this `--format` name. Raises InvalidInput."""
    if (found := _by_name().get(name.strip().lower())) is None:
        raise InvalidInput(f"{name!r} is not a format. Give one of: {', '.join(_by_name())}.")
    return found


def _by_name() -> dict[str, Format]:
    known = (NATIVE, LOGS, *all_formats())
    return {each.name or re.sub(r"\W+", "-", each.title.lower()): each for each in known}


def _is_native(path: Path) -> bool:
    """Whether `path` is native JSON Lines. Checked first, as a memory can quote any format."""
    if not (path.is_file() or path.is_dir()):
        return True  # A pipe, which detection would consume.
    with suppress(InvalidInput):
        first = parse_object(parsing.read_head(path).partition("\n")[0].encode())
        return bool(parsing.normalize_fields(first).keys() & _NATIVE_KEYS) and not logs.is_log(path)
    return False


def _is_array(path: Path) -> bool:
    """Whether the file is one JSON array, rather than JSON Lines whose first line is an array."""
    start = parsing.read_head(path)
    is_first_of_many = start.partition("\n")[0].rstrip().endswith("]") and _has_object_lines(path)
    return bool(re.match(r"\[\s*\{", start)) and not is_first_of_many


def _has_object_lines(path: Path) -> bool:
    return bool(re.search(r"(?m)^\{.*\}\s*$", parsing.read_head(path)))


def _contains_logs(path: Path) -> bool:
    files = logs.find_logs(path) if path.is_dir() else [path]
    return any(file.is_file() and logs.is_log(file) for file in files)


def _reject_tencentdb(path: Path) -> None:
    file = path / TENCENTDB_FILE if path.is_dir() else path
    if sqlite_import.is_database(file) and sqlite_import.tables(file) & _TENCENTDB_TABLES:
        raise InvalidInput(
            f"{file} is a legacy TencentDB database, which is searched where it is and never "
            f"imported. Bind it with `afterword source add {file}`."
        )
