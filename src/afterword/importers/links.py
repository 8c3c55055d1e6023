"""Joins imported memories to what they name, once all of the file has arrived."""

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
class Links:
    """A memory's references, by the file's ids."""

    place: str
    memory: str
    fields: Mapping[str, Any]
    proposal: Proposal | None
    retires: bool
    """Whether what it replaces is still to be superseded."""


@dataclass
class Linker:
    waiting: list[Links] = field(default_factory=list)
    local_ids: dict[str, str] = field(default_factory=dict)
    """What each of the file's ids became."""
    wanted: set[str] = field(default_factory=set)
    """The messages that are evidence. They follow the memories, and the others need no note."""
    restored: set[str] = field(default_factory=set)
    """The memories that were superseded once and, by their revisions, are no longer."""

    def join(self, txn: WriteTransaction, report: ImportReport) -> None:
        # Parents first, so that a superseded one hands its children on.
        for step in (self._attach, self._replace):
            for links in self.waiting:
                memory = txn.tables.memories.get(links.memory)
                try:
                    with txn.tables.savepoint():
                        if memory is not None and memory.state is not State.PURGED:
                            step(txn, memory, links)
                except Refused as error:
                    report.note("altered", f"a link was dropped: {error}", links.place)

    def _attach(self, txn: WriteTransaction, memory: Memory, links: Links) -> None:
        if "parent" in links.fields:
            named = links.fields["parent"]
            parent = named if named in TOPICS else self._linked(txn, named, memory)
            if memory.is_active and not txn.can_hold(parent, memory):
                raise Refused("the parent is not live, or is in another scope")
            if parent != memory.parent:
                txn.save(replace(memory, parent=parent), "import")

    def _replace(self, txn: WriteTransaction, memory: Memory, links: Links) -> None:
        values: dict[str, Any] = {
            name: self._linked(txn, links.fields[name], memory)
            for name in links.fields.keys() & {"supersedes", "superseded_by"}
        }
        if "merges" in links.fields:
            values["merges"] = tuple(self._linked(txn, x, memory) for x in links.fields["merges"])
        if "overrides" in links.fields:
            # An export of one project has no personal memory, and loses nothing without the link.
            ids = (self.local_ids.get(each, each) for each in links.fields["overrides"])
            personal = filter(None, map(txn.tables.memories.get, ids))
            values["overrides"] = tuple(x.id for x in personal if x.project is None)
        if links.proposal:
            target = self._linked(txn, links.proposal.target, memory)
            values["proposal"] = replace(links.proposal, target=target)
        if evidence := self._evidence(txn, links):
            values["evidence"] = evidence
        linked = replace(memory, **values)
        if linked == memory:
            return
        if txn.caller.is_agent and linked.merges and linked.parent is None:
            raise Refused("an agent's merge needs a parent")
        retires = links.retires and self.restored.isdisjoint(linked.replaces)
        if retires and not set(linked.replaces).isdisjoint(_successors(txn, linked)):
            raise Refused("the memories would supersede each other")
        try:
            with txn.tables.savepoint():
                # One that a later line has retired meanwhile still retires its own forerunner.
                (txn.save_replacing if retires else txn.save)(linked, "import")
        except NeedsApproval:
            txn.save(replace(linked, trust=Trust.PENDING), "import")

    def _linked(self, txn: WriteTransaction, outside_id: str, memory: Memory) -> str:
        other = txn.tables.memories.get(self.local_ids.get(outside_id, outside_id))
        if other is not None and txn.caller.is_agent and not txn.view.covers(other):
            other = None
        # A memory that was made personal keeps its links into the project that it left.
        has_left = (
            memory.project is None and outside_id in self.local_ids and not txn.caller.is_agent
        )
        is_near = other is not None and (has_left or other.project in (None, memory.project))
        if other is None or other.id == memory.id or not is_near:
            raise Refused("it names a memory that is neither in the file nor in this project")
        return other.id

    def _evidence(self, txn: WriteTransaction, links: Links) -> tuple[str, ...]:
        ids = (self.local_ids.get(each, each) for each in links.fields.get("evidence", ()))
        return tuple(each for each in ids if txn.tables.messages.doc_of(each) is not None)


def _successors(txn: WriteTransaction, memory: Memory | None) -> Iterator[str]:
    seen: set[str] = set()
    while memory and (successor := memory.superseded_by) and successor not in seen:
        seen.add(successor)
        yield successor
        memory = txn.tables.memories.get(successor)
