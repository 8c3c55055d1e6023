"""Turns one input into a folder of files, so that sources of several files can be fuzzed.

Each line names a `file`, and adds to it a `text`, a line of `json`, bytes in `hex`, or a `row` of
a SQLite `table`. Any other line goes as it is into the file that was named last.
"""

import json
import re
import sqlite3
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

_NAME = r"[\w.-]{1,100}"
_Table = list[dict[str, Any]]


def unpack(data: bytes, folder: Path) -> Path:
    """Write the files, and return the path that a line gives as `import`, or else the folder."""
    files: dict[Path, bytes] = defaultdict(bytes)
    databases: dict[Path, dict[str, _Table]] = defaultdict(lambda: defaultdict(list))
    chosen, path = folder, folder / "file"
    for line in data.split(b"\n"):
        try:
            part = json.loads(line)
        except (ValueError, RecursionError):
            files[path] += line + b"\n" * bool(line)
            continue
        if isinstance(part, dict):
            path = _inside(folder, part.get("file")) or path
        match part:
            case {"import": name}:
                chosen = _inside(folder, name) or chosen
            case {"table": str(table), "row": dict(row)} if re.fullmatch(r"\w+", table, re.ASCII):
                databases[path][table].append(row)
            case {"text": str(text)}:
                files[path] += text.encode(errors="surrogatepass")
            case {"json": value}:
                files[path] += json.dumps(value).encode() + b"\n"
            case {"hex": str(digits)} if re.fullmatch("([0-9a-f]{2})*", digits):
                files[path] += bytes.fromhex(digits)
    # An input can name one path as a file and as a folder, or a column twice.
    for path, content in files.items():
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if content:
                path.write_bytes(content)
    for path, tables in databases.items():
        with suppress(OSError, sqlite3.Error, ValueError):
            path.parent.mkdir(parents=True, exist_ok=True)
            _write_database(path, tables)
    return chosen


def _inside(folder: Path, name: object) -> Path | None:
    is_plain = isinstance(name, str) and re.fullmatch(f"{_NAME}(/{_NAME}){{0,5}}", name, re.ASCII)
    return folder / name if is_plain and ".." not in name else None


def _write_database(path: Path, tables: dict[str, _Table]) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = off")
        database.execute("PRAGMA user_version = 2")
        for table, rows in tables.items():
            names = sorted({x for row in rows for x in row if re.fullmatch(r"\w+", x, re.ASCII)})
            columns, placeholders = ", ".join(f'"{x}"' for x in names), ", ".join("?" * len(names))
            database.execute(f'CREATE TABLE "{table}" ({columns})')
            cells = [[_cell(row.get(name)) for name in names] for row in rows]
            database.executemany(f'INSERT INTO "{table}" VALUES ({placeholders})', cells)


def _cell(value: object) -> object:
    """Convert a value for SQLite. One that it has no type for becomes a blob."""
    if isinstance(value, str):
        return value if value.encode(errors="replace").decode() == value else b"\xff"
    if isinstance(value, int) and abs(value) >= 2**63:
        return float(min(abs(value), 10**300))
    return json.dumps(value).encode() if isinstance(value, list | dict) else value
