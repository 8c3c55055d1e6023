"""Presents a session in OpenCode's database as a log, named `<database file>/<session id>`.

Its rows are a header, and then each message with its parts.
"""

import errno
import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from afterword.errors import InvalidInput, LegacyError
from afterword.history.logs.events import LogGap
from afterword.history.logs.log_source import LogSource, LogStatus, Rows
from afterword.store.external import opencode
from afterword.store.external.opencode import Activity, MessageRecord
from afterword.text.jsonl import parse_row

# A message's real size is not known without reading its parts, and only progress needs it.
_MESSAGE_BYTES = 4096
_CAUSES = {
    "corrupt": "the database is damaged",
    "incompatible": "the database is not in a known version of OpenCode's schema",
    "timeout": "the database was not read in time",
}


class Database(LogSource):
    """The database file itself, which holds logs but is not one."""

    def sessions(self) -> dict[Path, LogStatus] | None:
        with suppress(LegacyError):
            listed = opencode.list_sessions(self.path).items()
            return {self.path / id: _status(x) for id, x in listed if Path(id).name == id}
        return None

    def rows(self, progress: Callable[[int], None] | None = None) -> Rows:
        with _as_os_error():
            opencode.list_sessions(self.path)
        yield 1, LogGap("read failure", "a database of sessions is not one session's log")


class DatabaseSession(LogSource):
    """One session in the database."""

    @property
    def file(self) -> Path:
        return self.path.parent

    def status(self) -> LogStatus:
        with _as_os_error():
            found = opencode.activity(self.file, self.path.name)
        if found is None:
            raise _missing_error()
        return _status(found)

    def rows(self, progress: Callable[[int], None] | None = None) -> Rows:
        for number, line in enumerate(self._lines(), 1):
            try:
                yield number, parse_row(line)
            except InvalidInput as error:
                yield number, LogGap("malformed row", str(error))
            if progress:
                progress((number - 1) * _MESSAGE_BYTES)

    def reverse_lines(self, max_bytes: int) -> Iterator[bytes | None]:
        for line in self._messages(backwards=True):
            yield line
            if (max_bytes := max_bytes - len(line)) <= 0:
                return
        yield None

    def raw_copy(self, status: LogStatus) -> tuple[IO[bytes], int]:
        content = b"".join(line + b"\n" for line in self._lines())
        # Or the copy could hold a private turn that the harvest has not seen.
        if self.status() != status:
            raise OSError(errno.EAGAIN, "the session changed while it was read")
        return io.BytesIO(content), len(content)

    def _lines(self) -> Iterator[bytes]:
        with _as_os_error():
            record = opencode.session_record(self.file, self.path.name)
        if record is None:
            raise _missing_error()
        header = {"type": "opencode.session", "id": self.path.name, **record._asdict()}
        yield json.dumps(header).encode()
        yield from self._messages(backwards=False)

    def _messages(self, *, backwards: bool) -> Iterator[bytes]:
        last = None
        while True:
            with _as_os_error():
                page = opencode.message_page(self.file, self.path.name, last, backwards=backwards)
            yield from map(_line, page)
            if len(page) < opencode.PAGE_MESSAGES:
                return
            last = page[-1]


def _line(message: MessageRecord) -> bytes:
    head = json.dumps({"type": "message", "id": str(message.id), "timestamp": str(message.created)})
    return b'%s,"info":%s,"previous_reply":%s,"parts":[%s]}' % (
        head.removesuffix("}").encode(),
        message.data or b"null",
        message.previous_reply or b"null",
        b",".join(part or b"null" for part in message.parts),
    )


def _status(activity: Activity) -> LogStatus:
    version = f"{activity.messages} {activity.updated}"
    return LogStatus(activity.messages * _MESSAGE_BYTES, activity.updated / 1000, version)


def _missing_error() -> OSError:
    return FileNotFoundError(errno.ENOENT, "the database has no such session")


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except LegacyError as error:
        raise OSError(errno.EIO, _CAUSES.get(error.state, "the database does not open")) from error
