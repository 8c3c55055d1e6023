"""The part of `Library` that stores, edits, forgets and restores memories."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Unpack

from afterword.api.access import open_to_agents, person_only
from afterword.api.reader import Reader
from afterword.errors import AfterwordError, InvalidInput, NotFound, Refused
from afterword.memory import (
    edges,
    excerpt_verdicts,
    holds,
    place_held,
    published_edits,
    review,
    writes,
)
from afterword.memory.undo import UndoResult, latest_entry, undo
from afterword.memory.validation import FIELD_NAMES as FIELD_NAMES
from afterword.memory.validation import Fields as Fields
from afterword.memory.validation import parse_choice, validate_fields
from afterword.recall.query import Query
from afterword.records import Edge, Memory, Message, Outcome, Placement, Record, State
from afterword.runtime.request import one_request
from afterword.store.revision_log import CAPSULE, RevisionLogEntry
from afterword.text.token_estimate import estimate_tokens

_MAX_EMBEDDED_TOKENS = 24


class Writer(Reader):
    """The methods of `Library` that write memories and edges."""

    _has_written = False

    @open_to_agents
    def close(self) -> None:
        """Embed new memories and close. Writes leave that to now or the next search, for speed."""
        if self._has_written:
            with suppress(AfterwordError):
                self._embed_memories()
        super().close()

    @open_to_agents
    @contextmanager
    def as_shown(self, shown: Mapping[str, str | None]) -> Iterator[None]:
        """In this block, a write raises Outdated unless each id still has its revision."""
        before = self.workspace
        named = tuple((id, revision) for id, revision in shown.items() if revision)
        self._workspace = replace(before, shown=before.shown + named)
        try:
            yield
        finally:
            self._workspace = before

    @open_to_agents
    @one_request
    def remember(self, text: str, **fields: Unpack[Fields]) -> Outcome:
        """Store a memory. Raises InvalidInput, or SecretRefused if it contains a secret."""
        return self._remember({"text": text or "", **fields}, hold=False)

    @open_to_agents
    @one_request
    def remember_from(self, message: str, text: str, **fields: Unpack[Fields]) -> Outcome:
        """Store a memory that has the message with this id as its evidence."""
        source = self.live_message(message)
        return self._remember({"text": text or "", **fields}, hold=False, evidence=source.id)

    @open_to_agents
    def live_message(self, id: str) -> Message:
        """Return a live message. Raises Refused for a forgotten one, or another kind of record."""
        with self.workspace.read() as txn:
            source = txn.detail(id).record
            if not isinstance(source, Message):
                raise Refused(f"{txn.short_id(source)} is not a message in history.")
            if source.state is not State.LIVE:
                raise txn.inactive_error(source)
        return source

    @open_to_agents
    def suggest(self, text: str, *, skill: bool = False, **fields: Unpack[Fields]) -> Outcome:
        """Queue a memory for review. Approving a `skill` also writes it as a SKILL.md."""
        values = validate_fields({"text": text or "", **fields})
        if not values.get("personal"):
            self.workspace.require_project()
        with self.workspace.write(adds=True) as txn:
            return review.suggest(txn, values, skill=skill)

    @open_to_agents
    @one_request
    def hold(self, text: str) -> Outcome:
        """Store the person's text as held, until an assistant places it or the turn ends."""
        return self._remember({"text": text}, hold=True)

    @open_to_agents
    def place(
        self,
        id: str,
        placement: str,
        targets: Sequence[str] = (),
        *,
        text: str | None = None,
        **fields: Unpack[Fields],
    ) -> Outcome:
        """Place a held memory: `update` a target, `merge` with it, `attach` to it, `distinct`."""
        how, values = (
            parse_choice(Placement, "place", placement),
            validate_fields({"text": text, **fields}),
        )
        with self.workspace.write() as txn:
            outcome = place_held.place(txn, txn.find_memory(id), how, targets, values)
        self._has_written = True
        return outcome

    @open_to_agents
    @one_request
    def release_holds(self) -> None:
        """Make this session's held memories live, unchanged."""
        with self.workspace.read_unchecked() as read_txn:
            if not holds.held_in_session(read_txn):
                return
        with self.workspace.write() as write_txn:
            holds.release(write_txn)

    @open_to_agents
    @one_request
    def update(
        self,
        id: str,
        *,
        text: str | None = None,
        revision: str | None = None,
        **fields: Unpack[Fields],
    ) -> Outcome:
        """Add a revision with the given fields changed. With `revision`, only on top of that.

        For the person, an excerpt becomes a confirmed memory with those fields.
        """
        values = validate_fields({"text": text, **fields})
        if not values:
            raise InvalidInput("Nothing to update. Give a new text or another field.")
        if values.get("personal") is False:
            self.workspace.require_project()
        with self.workspace.read() as read_txn:
            is_excerpt = not self.caller.is_agent and read_txn.find_excerpt(id) is not None
            is_own = not (is_excerpt or read_txn.find_published(id))
            is_held = is_own and read_txn.find_memory(id).state is State.HELD
        with self.as_shown({id: revision}):
            if is_held:
                return self.place(id, Placement.DISTINCT, text=text, **fields)
            with self.workspace.write(adds=True) as write_txn:
                if published := write_txn.find_published(id):
                    outcome = published_edits.correct(write_txn, published, values)
                elif is_excerpt and (excerpt := write_txn.find_excerpt(id)):
                    kept = excerpt_verdicts.approve(write_txn, excerpt)
                    outcome = replace(writes.update(write_txn, kept, values), status="updated")
                else:
                    outcome = writes.update(write_txn, write_txn.find_memory(id), values)
                    outcome = published_edits.with_warning(write_txn, outcome)
        self._has_written = True
        return outcome

    @open_to_agents
    def forget(self, id: str) -> Outcome:
        """Stop recalling a record. `restore` brings it back."""
        return self.forget_all([id])[0]

    @open_to_agents
    def forget_all(self, ids: Sequence[str]) -> list[Outcome]:
        """Forget records in one change, which one `undo` takes back. If one fails, none is."""
        if isinstance(ids, str) or not ids:
            raise InvalidInput("ids must be a list of at least one id.")
        with self.workspace.read() as read_txn:
            # A folder that is bound to all projects is read in one that has no record yet.
            adds = read_txn.view.project is None and any(map(read_txn.find_published, ids))
        with self.workspace.write(adds=adds) as txn:
            # Excerpts go first, since forgetting a message hides those that quote it.
            excerpts = {id: txn.find_excerpt(id) for id in ids}
            outcomes = {id: excerpt_verdicts.forget(txn, x) for id, x in excerpts.items() if x}
            for id in (id for id, excerpt in excerpts.items() if not excerpt):
                if published := txn.find_published(id):
                    outcomes[id] = published_edits.revoke(txn, published)
                else:
                    outcomes[id] = published_edits.with_warning(txn, writes.forget(txn, id))
        return [outcomes[id] for id in excerpts]

    @open_to_agents
    def restore(self, id: str) -> Outcome:
        """Bring back a record that was forgotten, superseded or rejected, or has expired."""
        with self.workspace.write() as txn:
            if excerpt := txn.find_excerpt(id):
                return excerpt_verdicts.restore(txn, excerpt)
            return writes.restore(txn, id)

    @open_to_agents
    def undo(self, id: str | None = None, *, expected: str | None = None) -> list[Record]:
        """Undo the latest change here, or the latest to one record, and return what changed.

        With `expected`, only if that is still the `change` of `last_change`.
        """
        return self.undo_with_side_effects(id, expected=expected).records

    @open_to_agents
    def undo_with_side_effects(
        self, id: str | None = None, *, expected: str | None = None
    ) -> UndoResult:
        """Like `undo`, and also return what an undone import leaves behind."""
        # An agent's undo can be refused at any record, and must then leave no trace.
        with self.workspace.write_in_batches(is_atomic=self.caller.is_agent) as write:
            return undo(write, id, expected)

    def last_merge(self, memory: Memory) -> RevisionLogEntry | None:
        """Return the memory's `last_change`, if that was the merge that created it."""
        last = self.last_change(memory.id)
        return last if last and memory.merges and last.action in (CAPSULE, "merge") else None

    @open_to_agents
    def last_change(self, id: str) -> RevisionLogEntry | None:
        """Return the log entry that `undo(id)` would revert, if there is one."""
        with self.workspace.read() as txn, suppress(NotFound):
            return None if txn.find_published(id) else latest_entry(txn, id)
        return None

    @person_only("draw an edge")
    def connect(self, source: str, relation: str, target: str) -> Edge:
        """Add an edge between two entities of the graph."""
        with self.workspace.write(adds=True) as txn:
            return edges.connect(txn, source, relation, target)

    @person_only("remove an edge")
    def disconnect(self, source: str, target: str) -> list[Edge]:
        """Remove the edges between two entities, and return them."""
        with self.workspace.write() as txn:
            return edges.disconnect(txn, source, target)

    def _remember(
        self, fields: Mapping[str, object], *, hold: bool, evidence: str | None = None
    ) -> Outcome:
        values = validate_fields(fields)
        if evidence:
            values["evidence"] = (evidence,)
        if not values.get("personal"):
            self.workspace.require_project()
        # A long text is slow to embed, and a near-duplicate of one shares its terms anyway.
        is_short = estimate_tokens(values["text"]) <= _MAX_EMBEDDED_TOKENS
        query = self._query(values["text"]) if is_short else Query.of(values["text"], None)
        query.wait_for_vector()
        with self.workspace.write(adds=True) as txn:
            placed = None if hold else place_held.place_if_repeated(txn, values)
            outcome = placed or writes.remember(txn, values, query, hold=hold)
        self._has_written = True
        return outcome
