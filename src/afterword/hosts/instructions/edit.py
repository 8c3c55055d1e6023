"""Reads and changes the block in one host's files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from afterword.agent.system_prompt import rules_text
from afterword.errors import HostError
from afterword.hosts import file_transaction
from afterword.hosts.instructions import block
from afterword.hosts.instructions.targets import Target, find_target
from afterword.hosts.reports import HostChange
from afterword.settings import Settings


def state(target_id: str, settings: Settings) -> block.State:
    """Always `absent` for a host without such a file, as Cursor is. Raises HostError."""
    target = find_target(target_id)
    if (path := target.file()) is None:
        return "absent"
    with _naming(path):
        return block.state_of(
            file_transaction.read(path), target.id, rules_text(settings, automatic=False)
        )


def apply(
    target_id: str, settings: Settings, *, remove: bool = False, dry_run: bool = False
) -> HostChange:
    """Write or remove the block. Raises HostError, and has then changed nothing.

    A host without a file for all projects, as Cursor is, is left alone: it gets the rules as the
    MCP server's instructions.
    """
    target = find_target(target_id)
    # From every candidate, since the one that holds the block may have been hidden since.
    wanted = _removal(target, target.candidates()) if remove else _addition(target, settings)
    wanted |= _misplaced(target)
    changes = {
        path: content for path, content in wanted.items() if content != file_transaction.read(path)
    }
    for path in changes:
        _require_replaceable(path)
    changed = tuple(map(str, changes)) if dry_run else file_transaction.commit(changes)
    return HostChange(target.id, bool(changed), changed)


def _addition(target: Target, settings: Settings) -> dict[Path, bytes | None]:
    if (path := target.file()) is None:
        return {}
    with _naming(path):
        text = rules_text(settings, automatic=False)
        content = block.with_block(file_transaction.read(path), target.id, text)
        most = target.most_characters
        if most and len(content.decode(errors="replace")) > most:
            raise ValueError(f"{target.title} reads only {most} characters of it. Shorten it")
    return {path: content}


def _misplaced(target: Target) -> dict[Path, bytes | None]:
    """Takes the block out of the file that the host does not read, unless a link leads there."""
    if target.unread is None:
        return {}
    path = target.folder / target.unread
    is_linked = os.path.realpath(path) in map(os.path.realpath, target.candidates())
    with suppress(HostError):
        return {} if is_linked else _removal(target, [path])
    return {}


def _removal(target: Target, paths: list[Path]) -> dict[Path, bytes | None]:
    wanted = {}
    for path in paths:
        with _naming(path):
            wanted[path] = block.without_block(file_transaction.read(path), target.id)
    return wanted


def _require_replaceable(path: Path) -> None:
    with _naming(path):
        if path.exists() and path.stat().st_nlink > 1:
            raise ValueError("replacing it would cut its hard link. Use a symbolic link")
        if path.exists() and not os.access(path, os.W_OK):
            raise ValueError("it is read-only. Make it writable, or paste in `afterword rules`")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as problem:
        raise HostError(f"{path} was left as it is: {problem}.") from None
