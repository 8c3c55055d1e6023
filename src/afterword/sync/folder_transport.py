"""Sync transport for a folder, such as one that a file-sync program copies between machines."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from afterword.errors import SyncError
from afterword.files import write_private
from afterword.store.sync.batches import BatchSlot
from afterword.sync.transport import MAX_BATCH_BYTES, NAME_PATTERN, UPGRADE_NOTICE

# Conflict copies keep the start of the name: `batches 2`, `0000000005 (1).batch`.
_DEVICE = rf"[0-9a-f]{{16}}|(?!{UPGRADE_NOTICE}){NAME_PATTERN}$"
_BATCH = r"[0-9]{10}(?=.*\.batch)"
_KEYRING = r"[0-9a-z]"
_NOTICE_FILE = f"batches/{UPGRADE_NOTICE}/0000000001.batch"


class FolderTransport:
    """The `Transport` for a folder, with one file for each batch or keyring.

    A batch's name ends in its hash, so that no copy of a library can overwrite another's.
    """

    def __init__(self, root: Path) -> None:
        self._root = root

    def slots(self) -> dict[BatchSlot, str]:
        with self._translate_errors():
            return dict(self._slots())

    def read(self, slots: Sequence[BatchSlot]) -> Iterator[tuple[BatchSlot, bytes]]:
        with self._translate_errors():
            for slot in slots:
                with suppress(FileNotFoundError):
                    yield slot, _read(self._root / slot.name)

    def put(self, device: str, number: int, batch: bytes) -> tuple[BatchSlot, str]:
        name = f"batches/{device}/{number:010}-{hashlib.sha256(batch).hexdigest()[:16]}.batch"
        path = self._root / name
        with self._translate_errors():
            if not path.exists():
                if any(path.parent.glob(f"{number:010}*.batch")):
                    raise SyncError(
                        f"A copy of this library has just sent batch {number} of device {device}. "
                        "The next sync takes it."
                    )
                _write(path, batch)
            return BatchSlot(device, number, name), _stamp(path.stat())

    def keyrings(self) -> dict[str, bytes]:
        """Return every keyring by name. One in a conflict copy of the folder is named by path."""
        with self._translate_errors():
            return {
                f"{folder.name}/{file.name}".removeprefix("keyrings/"): _read(Path(file))
                for folder, _ in _entries(self._root, "keyrings", folders=True)
                for file, _ in _entries(folder, _KEYRING)
            }

    def put_keyring(self, name: str, blob: bytes) -> None:
        with self._translate_errors():
            _write(self._root / (name if "/" in name else f"keyrings/{name}"), blob)

    def has_upgrade_notice(self) -> bool:
        with self._translate_errors():
            return (self._root / _NOTICE_FILE).exists()

    def ensure_upgrade_notice(self) -> None:
        if not self.has_upgrade_notice():
            with self._translate_errors():
                _write(self._root / _NOTICE_FILE, UPGRADE_NOTICE.encode())

    def close(self) -> None:
        """Do nothing: no file stays open."""

    def _slots(self) -> Iterator[tuple[BatchSlot, str]]:
        for top, _ in _entries(self._root, "batches", folders=True):
            for folder, device in _entries(top, _DEVICE, folders=True):
                for file, number in _entries(folder, _BATCH):
                    slot = BatchSlot(device, int(number), f"{top.name}/{folder.name}/{file.name}")
                    with suppress(FileNotFoundError):
                        if slot.number:
                            yield slot, _stamp(file.stat())

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            self._root.stat()
            yield
        except OSError as error:
            raise SyncError(
                f"The folder {self._root} cannot be used: {error.strerror}. Check that it is "
                "mounted and writable."
            ) from error


def _entries(
    folder: os.PathLike[str], start: str, *, folders: bool = False
) -> list[tuple[os.DirEntry[str], str]]:
    """Return the files or folders whose names begin with the pattern, each with the match."""
    with os.scandir(folder) as entries:
        return [
            (each, found[0])
            for each in entries
            if (found := re.match(start, each.name))
            and (each.is_dir() if folders else each.is_file())
        ]


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BATCH_BYTES + 1)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_private(path, content)
