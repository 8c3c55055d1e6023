"""Writes a project's confirmed memories and corrections to a portable repository."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from afterword.history.retention import require_project
from afterword.memory.read_transaction import ReadTransaction
from afterword.projects.portable import discovery, git_history, offers, writer
from afterword.recall.sources import portable
from afterword.recall.sources.portable_versions import Version, compare, own_version
from afterword.records import Memory, State, Trust
from afterword.runtime.workspace import Workspace
from afterword.store.publishing_ids import MEMORY_PREFIX
from afterword.store.tables import Tables
from afterword.text.plurals import counted
from afterword.text.portable_format import PublishedRevision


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
    outdated: list[str] = field(default_factory=list)
    """The published ids of one's memories that a teammate has changed since. They get no file."""
    competing: list[str] = field(default_factory=list)
    """The same, for those that were also changed here. They wait to be settled."""
    note: str | None = None
    """Why no memory was added, if none was."""


def publish(
    workspace: Workspace, folder: str | os.PathLike[str], picks: Sequence[str] = ()
) -> PublishResult:
    """Confirm the picked offers, and write a revision for each memory that is new or has changed.

    Raises SecretRefused with nothing confirmed or written.
    """
    root = Path(folder).expanduser().resolve()
    result = PublishResult(str(root))
    with writer.writing_to(root):
        existing = portable.lineages(root)
        _record_deleted_revocations(workspace, root)
        if picks:
            with workspace.write() as write_txn:
                offers.confirm(write_txn, picks)
                revisions = _plan(write_txn, existing, result)
        else:
            with workspace.read_unchecked() as txn:
                revisions = _plan(txn, existing, result)
                is_adding = any(not each.parents for each in revisions)
                result.note = None if is_adding else _why_nothing(txn)
        writer.create(root)
        for revision in revisions:
            written = result.changed if revision.parents else result.added
            (written if revision.content else result.revoked).append(
                writer.write_revision(root, revision)
            )
        result.withheld = portable.withheld(root)
    discovery.watch(workspace, root)
    return result


def _record_deleted_revocations(workspace: Workspace, root: Path) -> None:
    """Learn from Git which of the library's memories were revoked and deleted between two scans."""
    if not portable.is_repository(root) or (top := git_history.working_tree(root)) is None:
        return
    deleted = git_history.deleted_memories(top, root)
    with workspace.read_unchecked() as txn:
        by_name = {x.name.removeprefix(MEMORY_PREFIX): blobs for x, blobs in deleted.items()}
        own = {x: own_version(txn.tables, txn.view.project, x) for x in by_name}
    for name in (name for name, memory in own.items() if memory and memory.is_active):
        lineage = git_history.read_lineage(top, by_name[name])
        if lineage and lineage.is_revoked and (source := discovery.watch(workspace, root)):
            workspace.runtime.wiki.record_deleted(source, name, lineage)


def _plan(
    txn: ReadTransaction, existing: Mapping[str, portable.Lineage], result: PublishResult
) -> list[PublishedRevision]:
    """Return the revisions to write, and record in `result` what gets none."""
    tables, revisions, current = txn.tables, [], []
    for name, memory in sorted(dict(_versions(txn, existing)).items()):
        lineage = existing.get(name, portable.Lineage({}))
        if lineage.damage:
            continue
        version = compare(tables, memory, lineage.summaries(tables.memories.fingerprint))
        # The folder of a revoked memory may have been deleted since.
        if not lineage.revisions and memory.id in txn.view.outdated:
            version = Version.OUTDATED
        # What is purged has to go, whoever has reworded it.
        if version is not Version.CURRENT and memory.state is not State.PURGED:
            if memory.is_active:
                (result.outdated if version is Version.OUTDATED else result.competing).append(name)
            continue
        # Every head becomes a parent, which also resolves a fork of one's own revisions.
        revision = writer.revision_of(tables, memory, name, lineage.heads)
        current += [memory] if revision.content else []
        if lineage.error or lineage.content != revision.content:
            revisions.append(revision)
        elif revision.content:
            result.unchanged += 1
    writer.require_no_secrets(tables, current)
    return revisions


def _versions(
    txn: ReadTransaction, existing: Mapping[str, portable.Lineage]
) -> Iterator[tuple[str, Memory]]:
    """Yield the memories that this project speaks for in the folder, by their published ids."""
    tables, project = txn.tables, require_project(txn)
    for memory in tables.memories.live(txn.whole_project):
        name = tables.publishing_ids.of(memory.id)
        # A correction belongs only in a folder that has the memory which it corrects.
        is_original = memory.corrects is None or memory.corrects.name == name
        if memory.project == project and is_original and writer.is_publishable(memory):
            yield name, memory
    for name, lineage in existing.items():
        own = own_version(tables, project, name) or _withdrawn_correction(tables, lineage)
        # One that is publishable in another project is that project's to publish.
        if own is None or (writer.is_publishable(own) and own.project != project):
            continue
        # Two libraries that imported the same record give it two first revisions once they sync.
        is_alias = tables.publishing_ids.memory_of(name) == own.id and (
            tables.publishing_ids.of(own.id) != name
        )
        yield name, replace(own, state=State.FORGOTTEN) if is_alias else own


def _withdrawn_correction(tables: Tables, lineage: portable.Lineage) -> Memory | None:
    """Return the memory that a head was published from, if it is now purged or personal."""
    ids = (tables.publishing_ids.memory_of(x.writer) for x in lineage.heads.values())
    found = (tables.memories.get(each) for each in ids if each)
    return next((x for x in found if x and (x.state is State.PURGED or not x.project)), None)


def _why_nothing(txn: ReadTransaction) -> str:
    live = txn.tables.memories.live(txn.whole_project)
    own = [x for x in live if x.project]
    left_out = {
        ("agent's note", "agents' notes", "that nobody has confirmed or picked"): sum(
            x.trust is Trust.AGENT for x in own
        ),
        ("memory", "memories", "of one task"): sum(
            bool(x.task) and x.trust is Trust.CONFIRMED for x in own
        ),
        ("personal memory", "personal memories", ""): len(live) - len(own),
    }
    reasons = [f"{counted(n, *x[:2])} {x[2]}".strip() for x, n in left_out.items() if n]
    if not any(map(writer.is_publishable, own)):
        cause = "this project has no confirmed memory"
    else:
        cause = "the folder already has every confirmed memory of this project"
    return f"Nothing was added, because {cause}." + (
        f" Left out: {'; '.join(reasons)}." if reasons else ""
    )
