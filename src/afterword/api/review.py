"""The part of `Library` that shows the review queue and takes the person's verdicts."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from afterword.api.access import open_to_agents, person_only
from afterword.api.writer import Writer
from afterword.errors import InvalidInput
from afterword.memory import excerpt_verdicts, review, writes
from afterword.memory.skills import write_skill
from afterword.memory.validation import Fields, validate_fields
from afterword.recall.hits import build_hits
from afterword.records import (
    Hit,
    Memory,
    Track,
)
from afterword.store.memory_queries import SHOWN_CANDIDATES


class Reviewer(Writer):
    """The methods of `Library` that review proposals, notes and excerpts."""

    @person_only("see the review queue")
    def pending(self, *, everything: bool = False) -> list[Memory]:
        """Return the review queue: proposals, then the best candidates or with `everything` all."""
        with self.workspace.read() as txn:
            limit = None if everything else SHOWN_CANDIDATES
            return txn.tables.memories.awaiting_review(txn.whole_project, limit)

    @open_to_agents
    def awaiting_verdict(self, id: str) -> Memory:
        """Return the proposal or unreviewed note with this id. Raises Refused if it is neither."""
        with self.workspace.read() as txn:
            return review.find_reviewable(txn, id)

    def active_memory(self, id: str) -> Memory:
        """Return a memory that a proposal can be merged into. Raises Refused for a retired one."""
        with self.workspace.read() as txn:
            return txn.find_active(id)

    @open_to_agents
    def related_memories(self, waiting: Memory) -> list[Hit]:
        """Return the live memories on a proposal's subject, first those that it contradicts."""
        with self.workspace.read() as txn:
            return build_hits(txn.tables, review.related_memories(txn, waiting))

    @open_to_agents
    def effect_of(self, waiting: Memory) -> str:
        """Describe in one line what approving a proposal would do."""
        with self.workspace.read_unchecked() as txn:
            return review.describe_effect(txn, waiting)

    @open_to_agents
    def shown_with(self, waiting: Memory) -> dict[str, str]:
        """Return the revisions of a proposal and the memories it would change, for `as_shown`."""
        with self.workspace.read() as txn:
            return review.affected_revisions(txn, waiting)

    @person_only("approve a proposal")
    def approve(
        self,
        id: str,
        *,
        text: str | None = None,
        pinned: bool = False,
        into: str | None = None,
        revision: str | None = None,
    ) -> Memory:
        """Confirm a proposal, an agent's note or an excerpt, and return the memory concerned.

        In the same change it can be given a new `text`, be `pinned`, or be merged `into` another.
        `revision` is the one that the person read. If it has changed since, nothing is approved.
        """
        edits = validate_fields({"text": text, "pinned": pinned or None})
        with self.as_shown({id: revision}), self.workspace.write() as txn:
            excerpt = None if into else txn.find_excerpt(id)
            is_skill = (
                not (excerpt or into) and review.find_reviewable(txn, id).track is Track.SKILL
            )
            if excerpt:
                memory = excerpt_verdicts.approve(txn, excerpt)
            elif into:
                memory = review.approve_into(txn, id, into, edits.get("text"))
            else:
                memory = review.approve(txn, id)
            if edits:
                writes.update(txn, memory, edits)
                memory = txn.find_memory(memory.id)
            if is_skill:
                txn.check_budget()  # A refusal at commit time could not undo writing the file.
                write_skill(memory, txn.view.worktree)
        self._has_written = True
        return memory

    @person_only("approve a proposal")
    def approve_as_one(self, shown: Mapping[str, str | None], text: str | None = None) -> Memory:
        """Merge several proposals or notes into one confirmed memory, with `text` or all of theirs.

        `shown` maps their ids to the revisions that the person read, or to None for any.
        """
        with self.as_shown(shown), self.workspace.write() as txn:
            memory = review.approve_as_one(txn, shown, text)
        self._has_written = True
        return memory

    @person_only("edit the review queue")
    def amend(
        self,
        shown: Mapping[str, str | None],
        *,
        more_tags: Sequence[str] = (),
        **fields: Unpack[Fields],
    ) -> list[Memory]:
        """Edit several proposals or notes in one change. The proposals stay pending."""
        values, tags = validate_fields(fields), validate_fields({"tags": more_tags})["tags"]
        if not (values or tags):
            raise InvalidInput("Nothing to change. Give a kind, a scope, tags or another field.")
        if values.get("personal") is False:
            self.workspace.require_project()
        with self.as_shown(shown), self.workspace.write(adds=True) as txn:
            amended = [review.amend(txn, id, values, tags) for id in shown]
        self._has_written = True
        return amended

    @person_only("reject a proposal")
    def reject(self, id: str, *, revision: str | None = None) -> Memory:
        """Reject a proposal, note or excerpt, with the unreviewed memories of the same text."""
        with self.as_shown({id: revision}), self.workspace.write() as txn:
            if excerpt := txn.find_excerpt(id):
                return excerpt_verdicts.reject(txn, excerpt)
            return review.reject(txn, id)
