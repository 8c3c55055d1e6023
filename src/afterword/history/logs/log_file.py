"""Streams the rows of a JSONL file, plain or Zstandard-compressed, and reports damage as gaps."""

import io
from collections.abc import Callable, Iterator
from typing import IO, Any

from afterword.errors import InvalidInput
from afterword.history.logs.events import LogGap
from afterword.history.logs.fields import Row
from afterword.text.jsonl import is_blank, parse_row, read_lines

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_READ_BYTES = 256 * 1024
# Bounds memory: a decompressor expands its whole input at once, by up to 32,768 times.
_FEED_BYTES = 256
# Limits against decompression bombs, which could take hours to read. Real logs stay far below.
_BASE_BYTE_LIMIT = 256 * 1024 * 1024
_BASE_LINE_LIMIT = 100_000
_MAX_EXPANSION = 1000


def read_rows(
    file: IO[bytes], progress: Callable[[int], None] | None = None
) -> Iterator[tuple[int, Row | LogGap]]:
    """Yield each line's number with its row, or with a gap if it cannot be parsed."""
    content = _DecompressedStream(file, progress)
    number = 0
    # Deferred, because only the end of the file shows whether the line was torn.
    unparsed: tuple[int, LogGap] | None = None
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
                    yield number, LogGap("oversized row", str(error))
                elif b"{" in line[:8]:
                    unparsed = number, LogGap("malformed row", str(error))
                else:
                    yield number, LogGap("malformed row", str(error))
    if unparsed and content.ends_mid_line:
        yield number, content.problem or LogGap("torn row", "the last line is incomplete")
        return
    if unparsed:
        yield unparsed
    if content.problem:
        yield number + 1, content.problem


class _DecompressedStream(io.RawIOBase):
    """A stream of the file's decompressed bytes.

    On bad data it sets `problem` and ends instead of raising, so that no earlier row is lost.
    """

    def __init__(self, file: IO[bytes], progress: Callable[[int], None] | None) -> None:
        self.problem: LogGap | None = None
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
        yield from self._decompress() if is_compressed else self._read_blocks()

    def _read_blocks(self) -> Iterator[bytes]:
        while piece := self._file.read(_READ_BYTES):
            if self._progress:
                self._progress(self._file.tell())
            yield piece

    def _decompress(self) -> Iterator[bytes]:
        import zstandard

        decompressor = zstandard.ZstdDecompressor()
        frame = None
        bytes_in = bytes_out = lines = 0
        for block in self._read_blocks():
            for start in range(0, len(block), _FEED_BYTES):
                feed = block[start : start + _FEED_BYTES]
                bytes_in += len(feed)
                while feed:
                    frame = frame or decompressor.decompressobj()
                    try:
                        piece = frame.decompress(feed)
                    except zstandard.ZstdError:
                        self.problem = LogGap("read failure", "the compressed data is damaged")
                        return
                    feed = b""
                    if frame.eof:
                        feed, frame = frame.unused_data, None
                    if not piece:
                        continue
                    bytes_out += len(piece)
                    lines += piece.count(b"\n")
                    if (
                        bytes_out > _BASE_BYTE_LIMIT + bytes_in * _MAX_EXPANSION
                        or lines > _BASE_LINE_LIMIT + bytes_in
                    ):
                        self.problem = LogGap(
                            "read failure", "the file expands far more than a log"
                        )
                        return
                    yield piece
        if frame:
            self.problem = LogGap("torn row", "the last compressed frame is incomplete")
