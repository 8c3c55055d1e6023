"""The formats that `afterword import` knows, and which of them a path holds."""

import re
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.history import logs
from afterword.importers import native
from afterword.importers.items import Format

FORMATS: tuple[Format, ...] = ()
"""Other tools' formats, the most specific first."""

NATIVE = Format(
    "Afterword JSON Lines",
    lambda path: not path.is_dir(),
    lambda path, _: native.read(path),
    name="native",
)
LOGS = Format("session logs", lambda path: _holds_logs(path), lambda *_: iter(()), name="logs")
"""A harvest reads these, so they yield no items."""


def recognize(path: Path) -> list[Format]:
    """Raises InvalidInput if it holds nothing that can be imported."""
    for each in (*FORMATS, LOGS, NATIVE):
        if each.recognizes(path):
            return [each]
    raise InvalidInput(f"{path} holds no session logs. Name a log, or a JSON Lines file.")


def named(name: str) -> Format:
    known = {
        each.name or re.sub(r"\W+", "-", each.title.lower()): each
        for each in (NATIVE, LOGS, *FORMATS)
    }
    if (found := known.get(name.strip().lower())) is None:
        raise InvalidInput(f"{name!r} is not a format. Give one of: {', '.join(known)}.")
    return found


def _holds_logs(path: Path) -> bool:
    return any(logs.find_logs(path)) if path.is_dir() else path.is_file() and logs.is_log(path)
