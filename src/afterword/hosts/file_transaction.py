"""Changes a set of the host's files: each one atomically, and all of them or none."""

import os
import shutil
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from afterword.errors import HostError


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
            _put(path, content)
        except OSError as error:
            for done in reversed(changed):
                with suppress(OSError):
                    _put(done, before[done])
            raise HostError(
                f"Cannot write {path}: {error.strerror}. Check its permissions and the free space."
            ) from error
        changed.append(path)
    return tuple(map(str, changed))


def _put(path: Path, content: bytes | None) -> None:
    # Dotfile managers link these files; the link stays and its target changes.
    target = path.resolve()
    if content is None:
        target.unlink(missing_ok=True)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            # Before the content, since other plugins' rows can hold keys.
            if target.exists():
                _copy_access(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(source: Path, target: Path) -> None:
    shutil.copymode(source, target)
    if hasattr(os, "chown"):
        owner = source.stat()
        with suppress(PermissionError):
            os.chown(target, owner.st_uid, owner.st_gid)
