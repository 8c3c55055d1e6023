"""All-or-nothing writes of a host's files. Each file is replaced atomically."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from afterword.errors import HostError
from afterword.files import atomic_write


def read(path: Path) -> bytes | None:
    """The file's content, or None if there is no such file."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise HostError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error


def commit(contents: Mapping[Path, bytes | None], *, dry_run: bool = False) -> tuple[str, ...]:
    """Write the files in order, removing those given as None. Returns the ones that changed."""
    before = {path: read(path) for path in contents}
    if dry_run:
        return tuple(str(path) for path in contents if contents[path] != before[path])
    changed: list[Path] = []
    for path, content in contents.items():
        if content == before[path]:
            continue
        try:
            _write_or_remove(path, content)
        except OSError as error:
            for done in reversed(changed):
                with suppress(OSError):
                    _write_or_remove(done, before[done])
            raise HostError(
                f"Cannot write {path}: {error.strerror}. Check its permissions and the free space."
            ) from error
        changed.append(path)
    return tuple(map(str, changed))


def _write_or_remove(path: Path, content: bytes | None) -> None:
    # Dotfile managers link these files; the link stays and its target changes.
    target = path.resolve()
    if content is None:
        target.unlink(missing_ok=True)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(target, mode=0o666, sync_folder=False) as file:
        # Set permissions before writing, since other plugins' rows can contain API keys.
        if target.exists():
            _copy_permissions(target, Path(file.name))
        file.write(content)


def _copy_permissions(source: Path, target: Path) -> None:
    shutil.copymode(source, target)
    if hasattr(os, "chown"):
        owner = source.stat()
        with suppress(PermissionError):
            os.chown(target, owner.st_uid, owner.st_gid)
