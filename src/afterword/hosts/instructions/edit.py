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


def state(target_id: str, settings: Settings) -> block.BlockState:
    """Return the state of the host's block. Raises HostError.

    It is always `absent` for a host without an instruction file, such as Cursor.
    """
    target = find_target(target_id)
    if (path := target.file()) is None:
        return "absent"
    with _as_host_error(path):
        return block.state_of(
            file_transaction.read(path), target.id, rules_text(settings, automatic=False)
        )


def apply(
    target_id: str, settings: Settings, *, remove: bool = False, dry_run: bool = False
) -> HostChange:
    """Write or remove the block. Raises HostError, with nothing changed.

    A host without a user-level instruction file, such as Cursor, is left alone: it gets the rules
    as the MCP server's instructions.
    """
    target = find_target(target_id)
    # Remove from every candidate, since another file may now shadow the one with the block.
    contents = (
        _plan_removal(target, target.candidates()) if remove else _plan_addition(target, settings)
    )
    contents |= _plan_cleanup(target)
    changes = {
        path: content
        for path, content in contents.items()
        if content != file_transaction.read(path)
    }
    for path in changes:
        _require_replaceable(path)
    changed = tuple(map(str, changes)) if dry_run else file_transaction.commit(changes)
    return HostChange(target.id, bool(changed), changed)


def _plan_addition(target: Target, settings: Settings) -> dict[Path, bytes | None]:
    if (path := target.file()) is None:
        return {}
    with _as_host_error(path):
        text = rules_text(settings, automatic=False)
        content = block.with_block(file_transaction.read(path), target.id, text)
        limit = target.host.instructions.max_characters
        if limit and len(content.decode(errors="replace")) > limit:
            raise ValueError(f"{target.host.title} reads only {limit} characters of it. Shorten it")
    return {path: content}


def _plan_cleanup(target: Target) -> dict[Path, bytes | None]:
    """Plan removing the block from the file that the host does not read, unless it is linked."""
    if (name := target.host.instructions.obsolete_file) is None:
        return {}
    path = target.folder / name
    is_linked = os.path.realpath(path) in map(os.path.realpath, target.candidates())
    with suppress(HostError):
        return {} if is_linked else _plan_removal(target, [path])
    return {}


def _plan_removal(target: Target, paths: list[Path]) -> dict[Path, bytes | None]:
    contents = {}
    for path in paths:
        with _as_host_error(path):
            contents[path] = block.without_block(file_transaction.read(path), target.id)
    return contents


def _require_replaceable(path: Path) -> None:
    with _as_host_error(path):
        if path.exists() and path.stat().st_nlink > 1:
            raise ValueError("replacing it would cut its hard link. Use a symbolic link")
        if path.exists() and not os.access(path, os.W_OK):
            raise ValueError("it is read-only. Make it writable, or paste in `afterword rules`")


@contextmanager
def _as_host_error(path: Path) -> Iterator[None]:
    """Convert a ValueError to a HostError that names the file."""
    try:
        yield
    except ValueError as problem:
        raise HostError(f"{path} was left as it is: {problem}.") from None
