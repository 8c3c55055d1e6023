"""A log file's rows, whether or not it is compressed, and what is wrong with them."""

import io
from collections.abc import Callable, Iterator
from typing import IO, Any

from afterword.errors import InvalidInput
from afterword.history.logs.events import Gap
from afterword.history.logs.fields import Row
from afterword.text.jsonl import is_blank, parse_row, read_lines

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_READ_BYTES = 256 * 1024
# A decompressor returns all that its input holds, which can be 32,768 times as much.
_FEED_BYTES = 256
# Real logs stay far below these; past them, a small file could keep a reader busy for hours.
_FREE_BYTES = 256 * 1024 * 1024
_FREE_LINES = 100_000
_MAX_EXPANSION = 1000


def read_rows(
    file: IO[bytes], progress: Callable[[int], None] | None = None
) -> Iterator[tuple[int, Row | Gap]]:
    """Each row, or the gap in its place, with its line number."""
    content = _Content(file, progress)
    number = 0
    # Held back, because only the end of the file shows whether the line was torn.
    unparsed: tuple[int, Gap] | None = None
    with io.BufferedReader(content, _READ_BYTES) as stream:
        for number, line in enumerate(read_lines(stream), 1):
            if unparsed:
                yield unparsed
                unparsed = None
            if is_blank(line):
                continue
            try:
                yield number, parse_row(line)
            except InvalidInput as error:
                if line is None:
                    yield number, Gap("oversized row", str(error))
                elif b"{" in line[:8]:
                    unparsed = number, Gap("malformed row", str(error))
                else:
                    yield number, Gap("malformed row", str(error))
    if unparsed and content.ends_mid_line:
        yield number, content.problem or Gap("torn row", "the last line is incomplete")
        return
    if unparsed:
        yield unparsed
    if content.problem:
        yield number + 1, content.problem


class _Content(io.RawIOBase):
    """Ends early with a `problem` instead of raising, so that no row before it is lost."""

    def __init__(self, file: IO[bytes], progress: Callable[[int], None] | None) -> None:
        self.problem: Gap | None = None
        self.ends_mid_line = False
        self._file = file
        self._progress = progress
        self._pieces = self._all_pieces()
        self._piece = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._piece:
            self._piece = memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._piece))
        if size:
            buffer[:size] = self._piece[:size]
            self.ends_mid_line = self._piece[size - 1] != ord("\n")
            self._piece = self._piece[size:]
        return size

    def _all_pieces(self) -> Iterator[bytes]:
        is_compressed = self._file.read(len(_ZSTD_MAGIC)) == _ZSTD_MAGIC
        self._file.seek(0)
        yield from self._decompressed() if is_compressed else self._stored()

    def _stored(self) -> Iterator[bytes]:
        while piece := self._file.read(_READ_BYTES):
            if self._progress:
                self._progress(self._file.tell())
            yield piece

    def _decompressed(self) -> Iterator[bytes]:
        import zstandard

        decompressor = zstandard.ZstdDecompressor()
        frame = None
        taken = given = lines = 0
        for stored in self._stored():
            for start in range(0, len(stored), _FEED_BYTES):
                feed = stored[start : start + _FEED_BYTES]
                taken += len(feed)
                while feed:
                    frame = frame or decompressor.decompressobj()
                    try:
                        piece = frame.decompress(feed)
                    except zstandard.ZstdError:
                        self.problem = Gap("read failure", "the compressed data is damaged")
                        return
                    feed = b""
                    if frame.eof:
                        feed, frame = frame.unused_data, None
                    if not piece:
                        continue
                    given += len(piece)
                    lines += piece.count(b"\n")
                    if given > _FREE_BYTES + taken * _MAX_EXPANSION or lines > _FREE_LINES + taken:
                        self.problem = Gap("read failure", "the file expands far more than a log")
                        return
                    yield piece
        if frame:
            self.problem = Gap("torn row", "the last compressed frame is incomplete")
