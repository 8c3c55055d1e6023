"""A remote that is a folder, such as one that another program copies between machines."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from afterword.errors import SyncError
from afterword.store.files import write_private
from afterword.sync.transport import MAX_BATCH_BYTES, NAME

_BATCH = r"[0-9]{10}\.batch"


class FolderTransport:
    """Each file has one writer. Those with other names, such as half-copied ones, are ignored."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def heads(self) -> dict[str, int]:
        with self._explaining():
            devices = [x.name for x in _named(self._root / "batches", NAME) if x.is_dir()]
            return {x: max(found) for x in devices if (found := self._batches(x))}

    def get(self, device: str, first: int) -> Iterator[tuple[int, bytes]]:
        with self._explaining():
            for number, path in sorted(self._batches(device).items()):
                if number >= first:
                    yield number, _read(path)

    def put(self, device: str, number: int, batch: bytes) -> None:
        path = self._root / "batches" / device / f"{number:010}.batch"
        with self._explaining():
            if not path.exists():
                _write(path, batch)
            elif _read(path) != batch:
                raise SyncError(
                    f"The remote already has another batch {number} of device {device}. Sync again."
                )

    def keyrings(self) -> dict[str, bytes]:
        with self._explaining():
            return {x.name: _read(x) for x in _named(self._root / "keyrings", NAME) if x.is_file()}

    def put_keyring(self, name: str, blob: bytes) -> None:
        with self._explaining():
            _write(self._root / "keyrings" / name, blob)

    def close(self) -> None:
        """Nothing is held open."""

    def _batches(self, device: str) -> dict[int, Path]:
        found = _named(self._root / "batches" / device, _BATCH)
        return {int(path.stem): path for path in found if path.is_file()}

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            self._root.stat()
            yield
        except OSError as error:
            raise SyncError(
                f"The folder {self._root} cannot be used: {error.strerror}. Check that it is "
                "mounted and writable."
            ) from error


def _named(folder: Path, pattern: str) -> list[Path]:
    return [x for x in folder.iterdir() if re.fullmatch(pattern, x.name)] if folder.exists() else []


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BATCH_BYTES + 1)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_private(path, content)
