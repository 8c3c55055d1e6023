"""Gemini CLI's files: sessions that are not plain logs, and what names a project's folder."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.history.logs.events import LogGap
from afterword.history.logs.fields import json_object, object_field, string
from afterword.history.logs.log_source import LogSource, Rows
from afterword.host_specs.gemini_prompts import input_history
from afterword.text.jsonl import MAX_LINE_BYTES, parse_object

_DOCUMENT_START = rb'(?:\xef\xbb\xbf)?\s*\{\s*"sessionId":\s*"[^"]*",\s*"projectHash"'
# The name ends in the start of the session's id.
_LOG_NAME = r"session-[\dT-]+-([0-9a-f]{8})\.jsonl"
_MESSAGE_START = b'{"id":'
_START_BYTES = 1024
_SEARCHED_BYTES = 256 * 1024
_MARKER = ".project_root"
# An absolute path in JSON text: a whole string, or else a word in one.
_PATHS = (r'"((?:/|[A-Za-z]:\\\\)[^"]{1,500})"', r'(?<= )(/[^\s"\\]{1,500})')


class SessionDocument(LogSource):
    """A session that is one JSON document: the header, with the messages in a list."""

    @classmethod
    def at(cls, path: Path) -> "SessionDocument | None":
        is_document = path.suffix == ".json" and re.match(
            _DOCUMENT_START, _head(path, _START_BYTES)
        )
        return cls(path) if is_document else None

    def rows(self, progress: Callable[[int], None] | None = None) -> Rows:
        with self._open() as file:
            content = file.read(MAX_LINE_BYTES + 1)
        try:
            header = parse_object(content if len(content) <= MAX_LINE_BYTES else None)
        except InvalidInput:
            header = {}
        if not isinstance(messages := header.pop("messages", None), list):
            yield 1, LogGap("read failure", "the session's JSON is incomplete, or too large")
            return
        for number, row in enumerate([header, *messages], 1):
            yield number, row if isinstance(row, dict) else LogGap("malformed row", "not an object")

    def reverse_lines(self, max_bytes: int) -> Iterator[bytes | None]:
        rows = [row for _, row in self.rows() if not isinstance(row, LogGap)]
        yield from (json.dumps(row).encode() for row in reversed(rows))
        yield None


class HeaderlessLog(LogSource):
    """A log that another session's start deleted before its first prompt, and that then went on."""

    def __init__(self, path: Path, session: str) -> None:
        super().__init__(path)
        self._session = session

    @classmethod
    def at(cls, path: Path) -> "HeaderlessLog | None":
        """None unless the session's whole id is found, by which purges and privacy go."""
        name = re.fullmatch(_LOG_NAME, path.name)
        if not (name and _head(path, len(_MESSAGE_START)) == _MESSAGE_START):
            return None
        if not _text(path.parent.parent / _MARKER):
            return None
        typed = _head(input_history(path), MAX_LINE_BYTES).decode(errors="replace")
        session = re.search(rf'"sessionId":\s*"({name[1]}[0-9a-f-]*)"', typed)
        return cls(path, session[1]) if session else None

    def rows(self, progress: Callable[[int], None] | None = None) -> Rows:
        project = hashlib.sha256(_text(self.path.parent.parent / _MARKER).encode()).hexdigest()
        yield 1, {"sessionId": self._session, "projectHash": project}
        yield from super().rows(progress)


def project_folder(log: Path, project_hash: str) -> str:
    """Return the folder that a session began in, of which its header has only the SHA-256.

    If none is found, returns a name that keeps the project's sessions apart from all others.
    """
    marked = _text(log.parent.parent / _MARKER)
    for folder in filter(None, _candidates(log, marked)):
        if hashlib.sha256(folder.encode()).hexdigest() == project_hash:
            return folder
    # On Windows the marker is in lower case, and so has another hash.
    return marked or f"gemini-{project_hash[:12]}"


def _candidates(log: Path, marked: str) -> Iterator[str]:
    """Yield the folders that the host or the log names, the cheapest to find first."""
    yield marked
    home = log.parent.parent.parent.parent
    projects = object_field(json_object(_text(home / "projects.json")) or {}, "projects")
    yield from map(string, [*projects, *(json_object(_text(home / "trustedFolders.json")) or ())])
    with suppress(OSError):
        yield string(str(Path.cwd()))
    text = _text(log)
    for path in dict.fromkeys(x for pattern in _PATHS for x in re.findall(pattern, text)):
        folder = path.replace("\\\\", "\\")
        yield from (folder[: end.start()] for end in re.finditer(r"[/\\]|\Z", folder))


def _text(path: Path) -> str:
    return _head(path, _SEARCHED_BYTES).decode("utf-8-sig", "replace").strip()


def _head(path: Path, size: int) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(size)
    return b""
