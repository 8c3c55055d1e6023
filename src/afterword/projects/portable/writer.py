"""Turns a memory into a revision, and writes that to a portable repository."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC
from pathlib import Path

from afterword import files
from afterword.errors import InvalidInput, SecretRefused
from afterword.recall.sources import portable
from afterword.records import Memory, State, Trust
from afterword.store.publishing_ids import MEMORIES, MEMORY_PREFIX
from afterword.store.tables import Tables
from afterword.text.portable_format import (
    PublishedContent,
    PublishedRevision,
    file_name,
    with_line_feeds,
)
from afterword.text.portable_labels import Labels

_README = """# Published memories

`afterword portable publish` wrote these, and `afterword source add` on this folder lets your
agents recall them. Each folder under `memories` is one memory, and each file is a revision named by
its SHA-256. Do not edit the files: an edited one withholds its memory. Change the memory, and
publish again.
"""
_UPGRADE_TEXT = """Someone other than its author has changed this memory. A release of Afterword
that cannot tell would undo that change when it publishes, so it leaves this memory alone.
Nothing is damaged: upgrade Afterword to read it.
"""
_NEW_REPOSITORY_PREFIXES = (".", "README", "LICENSE")


@contextmanager
def writing_to(root: Path) -> Iterator[None]:
    """Check that `root` can be published to, and turn the block's OSError into InvalidInput."""
    try:
        _validate_target(root)
        yield
    except OSError as error:
        raise InvalidInput(
            f"{root} cannot be written ({error.strerror}). Check its permissions and free space, "
            "and publish again."
        ) from error


def is_publishable(memory: Memory) -> bool:
    is_confirmed = memory.trust is Trust.CONFIRMED and memory.state is State.LIVE
    return is_confirmed and bool(memory.project) and not (memory.task or memory.is_expired)


def content_of(memory: Memory) -> PublishedContent:
    labels = Labels(memory.tags, memory.triggers, tuple(x.path for x in memory.anchors))
    return PublishedContent(
        memory.title,
        with_line_feeds(memory.text),
        memory.kind.value,
        labels.as_tags(),
        memory.updated.astimezone(UTC).replace(microsecond=0),
        memory.expires and memory.expires.astimezone(UTC),
    )


def revision_of(
    tables: Tables, memory: Memory, name: str, heads: Iterable[str]
) -> PublishedRevision:
    """Return the revision that puts the memory, or else its revocation, on top of `heads`."""
    is_author = tables.publishing_ids.memory_of(name) == memory.id
    return PublishedRevision(
        name,
        tuple(heads),
        content_of(memory) if is_publishable(memory) else None,
        None if is_author else tables.publishing_ids.of(memory.id),
    )


def secret_in(tables: Tables, content: PublishedContent) -> str | None:
    """Return the kind of the first secret or vault value in any published field."""
    is_blocked = any(
        map(tables.blocklist.current().matches, (content.title, content.text, *content.tags))
    )
    return next(content.secret_kinds(), "vault value" if is_blocked else None)


def require_no_secrets(tables: Tables, memories: Iterable[Memory]) -> None:
    """Raise SecretRefused if any of the memories contains a secret or a vault value."""
    kinds = ((x, secret_in(tables, content_of(x))) for x in memories)
    if offenders := [f"{tables.short_id(x.id)} ({kind})" for x, kind in kinds if kind]:
        raise SecretRefused(
            f"Nothing was published, because these memories hold a secret: {', '.join(offenders)}. "
            "Take it out with `afterword update ID --text`, or `afterword purge` them."
        )


def create(root: Path) -> None:
    """Make `root` a portable repository, unless it is one."""
    if not portable.is_repository(root):
        # These files are constant, so two branches that both create the repository still merge.
        _write_file(root / portable.MARKER, f"{portable.FORMAT}\n")
        if not os.path.lexists(root / "README.md"):
            _write_file(root / "README.md", _README)


def write_revision(root: Path, revision: PublishedRevision) -> str:
    """Write the revision's file, and return its path from `root`."""
    folder, markdown = f"{MEMORIES}/{MEMORY_PREFIX}{revision.memory}", revision.markdown()
    if revision.correction and not os.path.lexists(root / folder / portable.UPGRADE_NOTICE):
        _write_file(root / folder / portable.UPGRADE_NOTICE, _UPGRADE_TEXT)
    page = f"{folder}/{file_name(markdown)}"
    _write_file(root / page, markdown)
    return page


def _validate_target(root: Path) -> None:
    if portable.is_repository(root):
        if problem := portable.format_error(root):
            raise InvalidInput(f"In {root}, {problem}. Upgrade Afterword, or restore that file.")
        if (root / MEMORIES).is_symlink():
            raise InvalidInput(f"{root / MEMORIES} is a link. Put the folder itself there.")
    elif root.exists() and not all(
        x.name.startswith(_NEW_REPOSITORY_PREFIXES) for x in root.iterdir()
    ):
        raise InvalidInput(
            f"{root} holds other files, and is no portable repository. Name a new folder."
        )


def _write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.atomic_write(path, mode=0o666) as file:
        file.write(text.encode())
