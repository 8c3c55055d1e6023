"""Lists and settles the published memories that have competing versions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from afterword.errors import AmbiguousId, InvalidInput, NotFound
from afterword.memory.read_transaction import MIN_PREFIX, ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.projects.portable import discovery, writer
from afterword.recall.sources import portable
from afterword.recall.sources.portable_versions import Version, compare, own_version
from afterword.records import Correction, Memory, State
from afterword.runtime.workspace import Workspace
from afterword.store.tables import Tables
from afterword.text.portable_format import PublishedContent, PublishedRevision
from afterword.text.secrets import redact

MINE = "mine"
"""Names the library's version, where that is no head of the folder."""


@dataclass(frozen=True)
class DisputedVersion:
    """One of the versions to choose from. `text` is None for a revocation."""

    id: str
    """The revision's hash, or `mine`."""
    is_own: bool
    text: str | None = None
    title: str | None = None
    kind: str | None = None
    labels: tuple[str, ...] = ()
    date: datetime | None = None


@dataclass(frozen=True)
class Dispute:
    """A published memory whose heads differ from each other, or from the library's version."""

    id: str
    """The id under which it is published."""
    folder: str
    memory: str | None
    """The id of the library's version of it."""
    versions: tuple[DisputedVersion, ...]
    is_open: bool
    """False if a teammate simply changed it later. Their version then holds."""


def disputes(workspace: Workspace) -> list[Dispute]:
    with workspace.read_unchecked() as txn:
        return list(_disputes(txn))


def find(workspace: Workspace, prefix: str) -> Dispute:
    """Find a dispute by its published id, or the id of the library's version. Raises NotFound."""
    needle = prefix.strip().lower().removeprefix("memory-")
    found = {
        x.id: x
        for x in reversed(disputes(workspace))
        if len(needle) >= MIN_PREFIX and any(y.startswith(needle) for y in (x.id, x.memory or ""))
    }
    if len(found) > 1:
        raise AmbiguousId(f"{needle} begins more than one id. Give more of it.")
    if not found:
        raise NotFound(
            "No memory with that id has competing versions. `afterword portable settle` lists them."
        )
    return next(iter(found.values()))


def settle(workspace: Workspace, dispute: Dispute, keep: str) -> str | None:
    """Make one version the only head. Return the file that was written, if one was needed."""
    root, chosen = Path(dispute.folder), _choose(dispute, keep.strip().lower())
    with writer.writing_to(root):
        lineage = portable.lineages(root).get(dispute.id, portable.Lineage({}))
        if lineage.heads.keys() != {x.id for x in dispute.versions} - {MINE}:
            raise InvalidInput("The folder has changed meanwhile. Look at the versions again.")
        with workspace.write() as txn:
            own = own_version(txn.tables, txn.view.project, dispute.id)
            if own and chosen.id == MINE:
                revision = _keep_own(txn, own, dispute.id, lineage)
            else:
                revision = replace(lineage.heads[chosen.id], parents=tuple(lineage.heads))
                if own and not chosen.is_own:
                    _drop_unpublished(txn, own, lineage)
        is_needed = lineage.is_forked or lineage.content != revision.content
        page = writer.write_revision(root, revision) if is_needed else None
    discovery.watch(workspace, root)
    return page and str(root / page)


def _choose(dispute: Dispute, keep: str) -> DisputedVersion:
    found = [x for x in dispute.versions if len(keep) >= MIN_PREFIX and x.id.startswith(keep)]
    if keep == MINE and not found:
        found = [x for x in dispute.versions if x.is_own]
    if len(found) != 1:
        names = ", ".join(x.id[:8] for x in dispute.versions)
        raise InvalidInput(f"Name one version to keep: {names}.")
    return found[0]


def _keep_own(
    txn: WriteTransaction, own: Memory, name: str, lineage: portable.Lineage
) -> PublishedRevision:
    writer.require_no_secrets(txn.tables, [own] if writer.is_publishable(own) else [])
    txn.save(replace(own, corrects=Correction(name, tuple(lineage.heads))), "update")
    return writer.revision_of(txn.tables, own, name, lineage.heads)


def _drop_unpublished(txn: WriteTransaction, own: Memory, lineage: portable.Lineage) -> None:
    """Forget an edit that lost before it was published. A published one is outdated by itself."""
    texts = {x.fingerprint for x in lineage.summaries(txn.tables.memories.fingerprint)}
    if own.is_active and txn.tables.memories.fingerprint(own.text) not in texts:
        # With `corrects`, a forgotten memory would stand for a revocation.
        txn.save(replace(own, state=State.FORGOTTEN, corrects=None), "forget")


def _disputes(txn: ReadTransaction) -> Iterator[Dispute]:
    tables, worktree = txn.tables, txn.view.worktree
    committed = discovery.committed_repositories(worktree.root) if worktree else []
    known = (Path(x.path) for x in tables.passages.sources(txn.view, watched=True))
    for root in dict.fromkeys([*committed, *known]):
        for name, lineage in (
            {} if portable.format_error(root) else portable.lineages(root)
        ).items():
            own = own_version(tables, txn.view.project, name)
            if own and own.state is State.PURGED:
                own = None
            stored = tables.published.lineages_of(name, txn.view)
            others = (each.hashes for each in stored if each.folder != str(root))
            if not lineage.is_forked and any(lineage.revisions.keys() < x for x in others):
                continue  # Another checkout has more of its revisions.
            summaries = lineage.summaries(tables.memories.fingerprint) if own else []
            version = compare(tables, own, summaries) if own else Version.CURRENT
            if lineage.is_forked or version is not Version.CURRENT:
                versions = tuple(_versions(tables, own, name, lineage))
                is_open = lineage.is_forked or version is Version.COMPETING
                yield Dispute(name, str(root), own.id if own else None, versions, is_open)


def _versions(
    tables: Tables, own: Memory | None, name: str, lineage: portable.Lineage
) -> Iterator[DisputedVersion]:
    for key, head in lineage.heads.items():
        is_own = own is not None and tables.publishing_ids.memory_of(head.writer) == own.id
        yield _describe(key, is_own, head.content)
    if own:
        content = writer.revision_of(tables, own, name, ()).content
        if all(content != each.content for each in lineage.heads.values()):
            yield _describe(MINE, True, content)


def _describe(key: str, is_own: bool, content: PublishedContent | None) -> DisputedVersion:
    if content is None:
        return DisputedVersion(key, is_own)
    texts = map(redact, (content.text, content.title, content.kind))
    text, title, kind = texts
    return DisputedVersion(
        key, is_own, text, title, kind, tuple(map(redact, content.tags)), content.date
    )
