"""The write transaction: one change, a group of revisions that commit and are undone together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from afterword.errors import Refused
from afterword.memory import rejected_text
from afterword.memory.anchors import refresh_anchors
from afterword.memory.blocked_text import refuse_blocked_fields
from afterword.memory.permissions import NeedsApproval, authorize, quotes_person
from afterword.memory.pin_budget import PinBudgetCheck
from afterword.memory.private_saves import refuse_private
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.supersede import apply_overrides
from afterword.records import (
    SYSTEM_HOST,
    Author,
    Caller,
    Memory,
    Message,
    Outcome,
    Proposal,
    Provenance,
    State,
    Trust,
    now,
)
from afterword.settings import Settings
from afterword.store.ids import new_id
from afterword.store.revision_log import REVERT, SUGGEST, ChangeStamp
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.titles import title_for

WITHDRAW = "withdraw"


@dataclass(frozen=True)
class WriteTransaction(ReadTransaction):
    """A transaction that can write. `save` applies the write rules to each revision."""

    stamp: ChangeStamp
    budget: PinBudgetCheck | None = None
    """None for housekeeping, which never adds to the pinned memories and rules."""

    def draft(self, text: str) -> Memory:
        """Return a new, unsaved memory of this project by this caller."""
        moment, caller, worktree = now(), self.caller, self.view.worktree
        return Memory(
            id=new_id(),
            title=title_for(text),
            text=text,
            trust=Trust.AGENT if caller.is_agent else Trust.CONFIRMED,
            project=self.view.project,
            task=self.view.task,
            provenance=Provenance(
                caller.author,
                caller.host,
                caller.session,
                self.tables.device,
                moment,
                worktree.branch if worktree else None,
                worktree.folder if worktree else None,
            ),
            created=moment,
            updated=moment,
            evidence=(self.tables.identity.digest(*caller.prompt),) if caller.prompt else (),
        )

    def save(self, memory: Memory, action: str, **extra: object) -> Memory:
        """Check and write a revision, and keep parents valid. Raises NeedsApproval or Refused."""
        before = self.tables.memories.get(memory.id)
        if memory.is_active and memory.parent and not self.is_valid_parent(memory.parent, memory):
            memory = replace(memory, parent=self._successor_of_parent(memory))
        refuse_blocked_fields(self.tables, before, memory)
        # Reverting to an earlier text also restores its anchors as they were then.
        if action != REVERT and self.stamp.undoes is None:
            memory = refresh_anchors(self.view, before, memory)
        self._refuse_rejected(before, memory, action)
        # Candidates come from history, which has no private words.
        if action != SUGGEST:
            refuse_private(self, before, memory)
        authorize(self, before, memory)
        # A cycle that sync created is left for review, and does not block other edits.
        if memory.is_active and not (
            before and before.is_active and before.parent == memory.parent
        ):
            self._refuse_cycle(memory)
        if self.budget:
            self.budget.before_write(before, memory)
        saved = self.tables.memory_writer.put(memory, action, self.stamp, **extra)
        if before is not None:
            self._reparent_children(saved)
        return saved

    def check_budget(self) -> None:
        """Raise Refused if the writes so far exceed `pinned_bytes`. Every commit does this."""
        if self.budget:
            self.budget.check()

    def waive_budget(self) -> None:
        """Exempt the writes so far from the pin budget, as a purge needs."""
        if self.budget:
            self.budget.waive()

    def save_replacing(self, memory: Memory, action: str) -> Memory:
        """Save `memory` and retire the memories that it supersedes or merges."""
        memory = apply_overrides(memory, self.replaced_by(memory))
        self.save(memory, action)
        for old in map(self.tables.memories.get, memory.replaces):
            if old is not None and old.is_active:
                self.save(
                    replace(old, state=State.SUPERSEDED, superseded_by=memory.id), "supersede"
                )
        # It may have been the child of one of them.
        return self.tables.memories.get(memory.id) or memory

    def retire(self, memory: Memory, state: State, action: str) -> tuple[Memory, int]:
        """Retire `memory`, and if the caller is a person, also its unreviewed duplicates.

        Returns the retired memory and the number of duplicates.
        """
        is_verdict = not self.caller.is_agent and rejected_text.has_own_text(memory)
        duplicates = rejected_text.unreviewed_duplicates(self, memory) if is_verdict else []
        retired = self.save(replace(memory, state=state), action)
        # Read one by one, since retiring a parent moves its children.
        for duplicate in filter(None, map(self.tables.memories.get, (x.id for x in duplicates))):
            self.save(replace(duplicate, state=State.FORGOTTEN), WITHDRAW)
        return retired, len(duplicates)

    def set_message_state(
        self, messages: Sequence[Message], state: State, action: str
    ) -> list[Message]:
        """Set the state of history messages, in one entry of the revision log."""
        self.tables.messages.set_state([each.id for each in messages], state, action, self.stamp)
        return [replace(each, state=state) for each in messages]

    def propose(self, memory: Memory, reason: str) -> Outcome:
        """Queue `memory` for review, unless the same proposal is already pending."""
        proposal = replace(memory, trust=Trust.PENDING, state=State.LIVE)
        note = f"It waits for the person's review, because {reason}."
        for earlier in self.tables.memories.with_text(memory.text):
            if earlier.trust is Trust.PENDING and _proposal_key(earlier) == _proposal_key(proposal):
                if earlier.state is State.REJECTED:
                    raise Refused("The person has rejected this before. Do not propose it again.")
                if earlier.state is State.LIVE:
                    return Outcome("pending", earlier, note=note)
        return Outcome("pending", self.save(proposal, "propose"), note=note)

    def propose_change(
        self,
        action: Literal["update", "forget", "restore"],
        updated: Memory,
        reason: str,
        fields: tuple[str, ...] = (),
    ) -> Outcome:
        """Queue an action on an existing memory. `updated` is that memory as it would become."""
        fresh = self.draft(updated.text)
        proposal = replace(
            updated,
            id=fresh.id,
            created=fresh.created,
            provenance=fresh.provenance,
            proposal=Proposal(action, updated.id, fields),
            supersedes=updated.supersedes if "supersedes" in fields else None,
            merges=updated.merges if "merges" in fields else (),
            expires=updated.expires if "expires" in fields else None,
            superseded_by=None,
        )
        return self.propose(proposal, reason)

    def _successor_of_parent(self, child: Memory) -> str | None:
        """Return the merge or capsule that replaced its parent while the child was retired."""
        memories, seen = self.tables.memories, set()
        parent = memories.get(child.parent or "")
        while parent and parent.superseded_by and parent.id not in seen:
            seen.add(parent.id)
            successor = memories.get(parent.superseded_by)
            if successor is None or parent.id not in successor.merges:
                return None
            if self.is_valid_parent(successor.id, child):
                return None if child.id in self.ancestry(successor.id) else successor.id
            parent = successor
        return None

    def _reparent_children(self, memory: Memory) -> None:
        """Move the children of a parent that is no longer valid to its successor or parent."""
        for child in self.tables.memories.children(memory.id):
            if not self.is_valid_parent(memory.id, child):
                successor = memory.superseded_by
                if successor is None or child.id in self.ancestry(successor):
                    successor = None if child.id in self.ancestry(memory.parent) else memory.parent
                self.save(replace(child, parent=successor), "attach")

    def _refuse_rejected(self, before: Memory | None, memory: Memory, action: str) -> None:
        # A proposed change was first attempted as the change itself, and was checked then.
        if not (self.caller.is_agent and rejected_text.is_current(memory)) or memory.proposal:
            return
        if rejected_text.has_rejected_text(self, memory, before) and not quotes_person(
            self, memory.text
        ):
            if action in ("restore", REVERT, "undo"):
                raise NeedsApproval("the person rejected it")
            raise rejected_text.TurnedDown

    def _refuse_cycle(self, memory: Memory) -> None:
        if memory.id in self.ancestry(memory.parent):
            raise Refused("That parent is the memory itself or lies under it. Choose another.")


def _proposal_key(memory: Memory) -> tuple[Any, ...]:
    """Return the key under which two proposals with the same text are duplicates."""
    changed = [getattr(memory, name) for name in memory.proposal.fields] if memory.proposal else []
    return memory.project, memory.proposal, memory.replaces, memory.skill, changed


def system_transaction(tables: Tables, project: str | None, settings: Settings) -> WriteTransaction:
    """Return a transaction for an automatic change, such as a replayed purge.

    It acts as the person, who alone can purge, and has no pin budget.
    """
    view, caller = Visibility(project, all_tasks=True), Caller(Author.PERSON, SYSTEM_HOST)
    return WriteTransaction(tables, view, caller, settings, ChangeStamp(Author.PERSON))
