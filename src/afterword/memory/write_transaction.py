"""One change to the library: a group of revisions that stand or are undone together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from afterword.errors import Refused
from afterword.memory import rejected_text
from afterword.memory.anchors import anchored
from afterword.memory.blocked_text import refuse_in_memory
from afterword.memory.permissions import NeedsApproval, authorize, quotes_person
from afterword.memory.pin_budget import BudgetWatch
from afterword.memory.privacy import refuse_private
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.supersede import overriding
from afterword.records import Memory, Message, Outcome, Proposal, Provenance, State, Trust, now
from afterword.store.ids import new_id
from afterword.store.revision_log import REVERT, SUGGEST, Stamp
from afterword.text.display import title_for

WITHDRAW = "withdraw"


@dataclass(frozen=True)
class WriteTransaction(ReadTransaction):
    stamp: Stamp
    budget: BudgetWatch | None = None
    """None for housekeeping, which never adds to the pinned memories and rules."""

    def draft(self, text: str) -> Memory:
        """A new memory of this project by this caller. It is not stored yet."""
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

    def save(self, memory: Memory, action: str, **beside: object) -> Memory:
        """Write a revision and keep the tree whole. Raises NeedsApproval or Refused."""
        before = self.tables.memories.get(memory.id)
        if memory.is_active and memory.parent and not self.can_hold(memory.parent, memory):
            memory = replace(memory, parent=self._heir_of_parent(memory))
        refuse_in_memory(self.tables, before, memory)
        # Going back to an earlier text also goes back to the files as they were then.
        if action != REVERT and self.stamp.undoes is None:
            memory = anchored(self.view, before, memory)
        self._refuse_rejected(before, memory, action)
        # Candidates come from history, which has no private words.
        if action != SUGGEST:
            refuse_private(self, before, memory)
        authorize(self, before, memory)
        # A ring that sync made is for review, and does not stop other edits.
        if memory.is_active and not (
            before and before.is_active and before.parent == memory.parent
        ):
            self._refuse_cycle(memory)
        if self.budget:
            self.budget.notice(before, memory)
        saved = self.tables.heads.put(memory, action, self.stamp, **beside)
        if before is not None:
            self._rehome_children(saved)
        return saved

    def check_budget(self) -> None:
        """Raises Refused if the writes so far exceed `pinned_bytes`. Every commit does this."""
        if self.budget:
            self.budget.check()

    def waive_budget(self) -> None:
        """For writes that must not be refused for their size, such as those of a purge."""
        if self.budget:
            self.budget.waive()

    def save_replacing(self, memory: Memory, action: str) -> Memory:
        """Save `memory` and retire the memories that it supersedes or merges."""
        memory = overriding(memory, self.replaced_by(memory))
        self.save(memory, action)
        for old in map(self.tables.memories.get, memory.replaces):
            if old is not None and old.is_active:
                self.save(
                    replace(old, state=State.SUPERSEDED, superseded_by=memory.id), "supersede"
                )
        # It may have been the child of one of them.
        return self.tables.memories.get(memory.id) or memory

    def turn_down(self, memory: Memory, state: State, action: str) -> tuple[Memory, int]:
        """Retire it, and for the person also the unreviewed memories with the same words.

        Returns it, and how many those were.
        """
        is_verdict = not self.caller.is_agent and rejected_text.has_own_words(memory)
        twins = rejected_text.unreviewed_twins(self, memory) if is_verdict else []
        retired = self.save(replace(memory, state=state), action)
        # Read one by one, since retiring a parent moves its children.
        for twin in filter(None, map(self.tables.memories.get, (x.id for x in twins))):
            self.save(replace(twin, state=State.FORGOTTEN), WITHDRAW)
        return retired, len(twins)

    def mark(self, messages: Sequence[Message], state: State, action: str) -> list[Message]:
        """Give history messages a new state, in one entry of the log."""
        self.tables.messages.set_state([each.id for each in messages], state, action, self.stamp)
        return [replace(each, state=state) for each in messages]

    def propose(self, memory: Memory, reason: str) -> Outcome:
        """Queue `memory` for review, once."""
        proposal = replace(memory, trust=Trust.PENDING, state=State.LIVE)
        note = f"It waits for the person's review, because {reason}."
        for earlier in self.tables.memories.with_text(memory.text):
            if earlier.trust is Trust.PENDING and _request(earlier) == _request(proposal):
                if earlier.state is State.REJECTED:
                    raise Refused("The person has rejected this before. Do not propose it again.")
                if earlier.state is State.LIVE:
                    return Outcome("pending", earlier, note=note)
        return Outcome("pending", self.save(proposal, "propose"), note=note)

    def propose_change(
        self,
        action: Literal["update", "forget", "restore"],
        wanted: Memory,
        reason: str,
        fields: tuple[str, ...] = (),
    ) -> Outcome:
        """Queue an action on an existing memory. `wanted` is that memory as it would become."""
        fresh = self.draft(wanted.text)
        proposal = replace(
            wanted,
            id=fresh.id,
            created=fresh.created,
            provenance=fresh.provenance,
            proposal=Proposal(action, wanted.id, fields),
            supersedes=wanted.supersedes if "supersedes" in fields else None,
            merges=wanted.merges if "merges" in fields else (),
            expires=wanted.expires if "expires" in fields else None,
            superseded_by=None,
        )
        return self.propose(proposal, reason)

    def _heir_of_parent(self, child: Memory) -> str | None:
        """The merge or capsule that its parent went into while the child was away."""
        memories, seen = self.tables.memories, set()
        parent = memories.get(child.parent or "")
        while parent and parent.superseded_by and parent.id not in seen:
            seen.add(parent.id)
            heir = memories.get(parent.superseded_by)
            if heir is None or parent.id not in heir.merges:
                return None
            if self.can_hold(heir.id, child):
                return None if child.id in self.line_of(heir.id) else heir.id
            parent = heir
        return None

    def _rehome_children(self, memory: Memory) -> None:
        """Hand the children of a memory that can no longer hold them to its heir or its parent."""
        for child in self.tables.memories.children(memory.id):
            if not self.can_hold(memory.id, child):
                heir = memory.superseded_by
                if heir is None or child.id in self.line_of(heir):
                    heir = None if child.id in self.line_of(memory.parent) else memory.parent
                self.save(replace(child, parent=heir), "attach")

    def _refuse_rejected(self, before: Memory | None, memory: Memory, action: str) -> None:
        # A proposed change has been tried as the change itself, and was judged then.
        if not (self.caller.is_agent and rejected_text.is_current(memory)) or memory.proposal:
            return
        if rejected_text.repeats(self, memory, before) and not quotes_person(self, memory.text):
            if action in ("restore", REVERT, "undo"):
                raise NeedsApproval("the person rejected it")
            raise rejected_text.TurnedDown

    def _refuse_cycle(self, memory: Memory) -> None:
        if memory.id in self.line_of(memory.parent):
            raise Refused("That parent is the memory itself or lies under it. Choose another.")


def _request(memory: Memory) -> tuple[Any, ...]:
    """What makes two proposals with the same text the same."""
    changed = [getattr(memory, name) for name in memory.proposal.fields] if memory.proposal else []
    return memory.project, memory.proposal, memory.replaces, memory.skill, changed
