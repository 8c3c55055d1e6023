"""Writes a project's confirmed memories to a portable repository."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC
from pathlib import Path

from afterword import files
from afterword.errors import InvalidInput, SecretRefused
from afterword.history.retention import require_project
from afterword.recall.sources import portable
from afterword.records import Memory, State, Trust
from afterword.runtime.workspace import Workspace
from afterword.store.publishing_ids import MEMORIES, MEMORY_PREFIX
from afterword.store.tables import Tables
from afterword.text.portable_format import (
    PublishedContent,
    PublishedRevision,
    file_name,
    with_line_feeds,
)
from afterword.text.secrets import find_secrets

_README = """# Published memories

`afterword portable publish` wrote these, and `afterword source add` on this folder lets your
agents recall them. Each folder under `memories` is one memory, and each file is a revision named by
its SHA-256. Do not edit the files: an edited one withholds its memory. Change the memory, and
publish again.
"""
_NEW_REPOSITORY_PREFIXES = (".", "README", "LICENSE")


@dataclass
class PublishResult:
    """The result of a publish. The lists of written files are relative to `path`."""

    path: str
    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    revoked: list[str] = field(default_factory=list)
    unchanged: int = 0
    withheld: list[str] = field(default_factory=list)
    """Memories of any author that fail verification, and why. A damaged one gets no revision."""


def publish(workspace: Workspace, folder: str | os.PathLike[str]) -> PublishResult:
    """Write a revision file for each memory that was added, changed or withdrawn.

    Raises SecretRefused with nothing written.
    """
    root = Path(folder).expanduser().resolve()
    try:
        _validate_target(root)
        existing = {
            x.name.removeprefix(MEMORY_PREFIX): portable.lineage(x)
            for x in portable.memory_folders(root)
        }
        with workspace.read_unchecked() as txn:
            tables, project = txn.tables, require_project(txn)
            live = tables.memories.live(txn.whole_project)
            selected = [x for x in live if x.project == project and _is_publishable(x)]
            _require_no_secrets(tables, selected)
            desired: dict[str, PublishedContent | None] = {
                tables.publishing_ids.of(x.id): _content(x) for x in selected
            }
            desired |= {
                x: None for x in existing.keys() - desired.keys() if _is_withdrawn(tables, x)
            }
        return _write(root, existing, desired)
    except OSError as error:
        raise InvalidInput(
            f"{root} cannot be written ({error.strerror}). Check its permissions and free space, "
            "and publish again."
        ) from error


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


def _is_publishable(memory: Memory) -> bool:
    is_confirmed = memory.trust is Trust.CONFIRMED and memory.state is State.LIVE
    return is_confirmed and bool(memory.project) and not (memory.task or memory.is_expired)


def _is_withdrawn(tables: Tables, name: str) -> bool:
    """Whether a published memory should be revoked.

    Only this library's own can be, and not while it is publishable in another of its projects.
    """
    memory = tables.memories.get(tables.publishing_ids.memory_of(name) or "")
    if memory is None:
        return False
    # Two libraries that imported the same record give it two first revisions once they sync.
    return not _is_publishable(memory) or tables.publishing_ids.of(memory.id) != name


def _require_no_secrets(tables: Tables, memories: Iterable[Memory]) -> None:
    """Raise SecretRefused if any of the memories contains a secret or a vault value."""
    offenders = []
    for memory in memories:
        texts = (memory.title, memory.text, *memory.tags)
        kinds = [x.kind for text in (memory.title, memory.text) for x in find_secrets(text)]
        kinds += [x.kind for tag in memory.tags for x in find_secrets(tag, is_id=True)]
        kinds += ["vault value" for text in texts if tables.blocklist.current().matches(text)]
        if kinds:
            offenders.append(f"{tables.short_id(memory.id)} ({kinds[0]})")
    if offenders:
        raise SecretRefused(
            f"Nothing was published, because these memories hold a secret: {', '.join(offenders)}. "
            "Take it out with `afterword update ID --text`, or `afterword purge` them."
        )


def _content(memory: Memory) -> PublishedContent:
    return PublishedContent(
        memory.title,
        with_line_feeds(memory.text),
        memory.kind.value,
        memory.tags,
        memory.updated.astimezone(UTC).replace(microsecond=0),
        memory.expires and memory.expires.astimezone(UTC),
    )


def _write(
    root: Path,
    existing: Mapping[str, portable.Lineage],
    desired: Mapping[str, PublishedContent | None],
) -> PublishResult:
    result = PublishResult(str(root))
    if not portable.is_repository(root):
        # These files are constant, so two branches that both create the repository still merge.
        _write_file(root / portable.MARKER, f"{portable.FORMAT}\n")
        if not os.path.lexists(root / "README.md"):
            _write_file(root / "README.md", _README)
    for name, content in sorted(desired.items()):
        lineage = existing.get(name, portable.Lineage({}))
        if lineage.damage:
            continue
        if not lineage.error and lineage.content == content:
            result.unchanged += content is not None
            continue
        # Every head becomes a parent, which also resolves a fork.
        markdown = PublishedRevision(name, tuple(lineage.heads), content).markdown()
        page = f"{MEMORIES}/{MEMORY_PREFIX}{name}/{file_name(markdown)}"
        _write_file(root / page, markdown)
        written = result.changed if lineage.heads else result.added
        (written if content else result.revoked).append(page)
    result.withheld = portable.withheld(root)
    return result


def _write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.atomic_write(path, mode=0o666) as file:
        file.write(text.encode())
