"""Resolves the references between imported memories, after the whole file has been read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from afterword.errors import Refused
from afterword.importers.report import ImportReport
from afterword.memory.permissions import NeedsApproval
from afterword.memory.topics import TOPICS
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Memory, Proposal, State, Trust


@dataclass(frozen=True)
class PendingLinks:
    """A memory's unresolved references, as the file's ids."""

    position: str
    memory: str
    fields: Mapping[str, Any]
    proposal: Proposal | None
    must_supersede: bool
    """Whether the memories that it replaces still have to be superseded."""


@dataclass
class Linker:
    """Collects references during an import, and resolves them at its end."""

    pending: list[PendingLinks] = field(default_factory=list)
    local_ids: dict[str, str] = field(default_factory=dict)
    """Maps the file's ids to the library's."""
    evidence_ids: set[str] = field(default_factory=set)
    """Ids of messages cited as evidence. Messages follow memories, so only these need mapping."""
    restored: set[str] = field(default_factory=set)
    """Ids of memories whose revisions show that they were superseded and later restored."""

    def resolve(self, txn: WriteTransaction, report: ImportReport) -> None:
        """Apply all pending references. One that is refused is dropped and reported."""
        # Parents first, so that superseding a parent moves its children to the successor.
        for step in (self._link_parent, self._link_others):
            for links in self.pending:
                memory = txn.tables.memories.get(links.memory)
                try:
                    with txn.tables.savepoint():
                        if memory is not None and memory.state is not State.PURGED:
                            step(txn, memory, links)
                except Refused as error:
                    report.record("altered", f"a link was dropped: {error}", links.position)

    def _link_parent(self, txn: WriteTransaction, memory: Memory, links: PendingLinks) -> None:
        if "parent" in links.fields:
            parent_ref = links.fields["parent"]
            parent = (
                parent_ref if parent_ref in TOPICS else self._resolve_id(txn, parent_ref, memory)
            )
            if memory.is_active and not txn.is_valid_parent(parent, memory):
                raise Refused("the parent is not live, or is in another scope")
            if parent != memory.parent:
                txn.save(replace(memory, parent=parent), "import")

    def _link_others(self, txn: WriteTransaction, memory: Memory, links: PendingLinks) -> None:
        """Apply every reference but the parent: supersession, merges, proposal and evidence."""
        values: dict[str, Any] = {
            name: self._resolve_id(txn, links.fields[name], memory)
            for name in links.fields.keys() & {"supersedes", "superseded_by"}
        }
        if "merges" in links.fields:
            values["merges"] = tuple(
                self._resolve_id(txn, x, memory) for x in links.fields["merges"]
            )
        if "overrides" in links.fields:
            # An export of one project has no personal memory, and loses nothing without the link.
            ids = (self.local_ids.get(each, each) for each in links.fields["overrides"])
            personal = filter(None, map(txn.tables.memories.get, ids))
            values["overrides"] = tuple(x.id for x in personal if x.project is None)
        if links.proposal:
            target = self._resolve_id(txn, links.proposal.target, memory)
            values["proposal"] = replace(links.proposal, target=target)
        if evidence := self._evidence(txn, links):
            values["evidence"] = evidence
        linked = replace(memory, **values)
        if linked == memory:
            return
        if txn.caller.is_agent and linked.merges and linked.parent is None:
            raise Refused("an agent's merge needs a parent")
        supersedes = links.must_supersede and self.restored.isdisjoint(linked.replaces)
        if supersedes and not set(linked.replaces).isdisjoint(_successors(txn, linked)):
            raise Refused("the memories would supersede each other")
        try:
            with txn.tables.savepoint():
                # A memory that a later line has superseded still supersedes its own predecessor.
                (txn.save_replacing if supersedes else txn.save)(linked, "import")
        except NeedsApproval:
            txn.save(replace(linked, trust=Trust.PENDING), "import")

    def _resolve_id(self, txn: WriteTransaction, external_id: str, memory: Memory) -> str:
        """Return the library's id for a reference. Raises Refused if missing or out of scope."""
        other = txn.tables.memories.get(self.local_ids.get(external_id, external_id))
        if other is not None and txn.caller.is_agent and not txn.view.covers(other):
            other = None
        # A memory that was made personal keeps its links into the project that it left.
        was_made_personal = (
            memory.project is None and external_id in self.local_ids and not txn.caller.is_agent
        )
        is_in_scope = other is not None and (
            was_made_personal or other.project in (None, memory.project)
        )
        if other is None or other.id == memory.id or not is_in_scope:
            raise Refused("it names a memory that is neither in the file nor in this project")
        return other.id

    def _evidence(self, txn: WriteTransaction, links: PendingLinks) -> tuple[str, ...]:
        ids = (self.local_ids.get(each, each) for each in links.fields.get("evidence", ()))
        return tuple(each for each in ids if txn.tables.messages.doc_of(each) is not None)


def _successors(txn: WriteTransaction, memory: Memory | None) -> Iterator[str]:
    seen: set[str] = set()
    while memory and (successor := memory.superseded_by) and successor not in seen:
        seen.add(successor)
        yield successor
        memory = txn.tables.memories.get(successor)
