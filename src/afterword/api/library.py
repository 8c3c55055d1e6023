"""`Library`, the public API. Every front end goes through this class."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from afterword.api import status
from afterword.api.reader import Reader
from afterword.api.vault import Vault
from afterword.errors import AfterwordError, InvalidInput, ModelError, NotFound, Refused
from afterword.importers.report import ExportReport, ImportReport
from afterword.maintenance import model_setup
from afterword.memory import edges, excerpt_verdicts, holds, purge, review, writes
from afterword.memory.permissions import require_person
from afterword.memory.skills import write_skill
from afterword.memory.undo import UndoResult, latest_entry, undo
from afterword.memory.validation import Fields, parse_choice, validate_fields
from afterword.recall.hits import build_hits
from afterword.recall.query import Query
from afterword.records import (
    Edge,
    Excerpt,
    Hit,
    Memory,
    Message,
    Outcome,
    Placement,
    Progress,
    Record,
    State,
    Track,
)
from afterword.runtime.workspace import open_workspace
from afterword.store.memories import SHOWN_CANDIDATES
from afterword.store.revision_log import RevisionLogEntry
from afterword.text.display import estimate_tokens

if TYPE_CHECKING:
    from afterword.api.audit import Audit
    from afterword.api.browse import Browse
    from afterword.api.checks import Check
    from afterword.api.history import History
    from afterword.api.key_manager import KeyManager
    from afterword.api.notifier import Notifier
    from afterword.api.organize import Tidy
    from afterword.api.purge_text import TextPurge
    from afterword.api.truth import Truth
    from afterword.maintenance.backups import Backups, RemainingCopy
    from afterword.memory.purge_quotes import Quote
    from afterword.memory.purge_text import Occurrence
    from afterword.projects.publish import PublishResult
    from afterword.store.salvage.report import SalvageReport
    from afterword.sync.service import Sync
    from afterword.text.quotations import QuotationIndex

_MAX_EMBEDDED_TOKENS = 24


class Library(Reader):
    """The memory of one project, together with the personal memory.

    Every method can raise LibraryError. Those that take an id also take its first characters,
    and can raise NotFound. A write that the rules or the mode forbid raises Refused.
    """

    _has_written = False

    def close(self) -> None:
        """Embed new memories and close. Writes leave that to now or the next search, for speed."""
        if self._has_written:
            with suppress(AfterwordError):
                self._embed_memories()
        super().close()

    @property
    def history(self) -> "History":
        from afterword.api.history import History  # Recall has no need of the log readers.

        return History(self.workspace)

    @property
    def vault(self) -> Vault:
        return Vault(self.workspace)

    @property
    def key_manager(self) -> "KeyManager":
        """The key manager: the passphrase and key rotation. Raises Refused for an agent."""
        from afterword.api.key_manager import KeyManager

        require_person(self.workspace.caller, "lock, unlock or change the key")
        return KeyManager(self.workspace)

    @property
    def backups(self) -> "Backups":
        from afterword.maintenance.backups import Backups

        return Backups(self.workspace)

    @property
    def notify(self) -> "Notifier":
        from afterword.api.notifier import Notifier

        return Notifier(self.workspace)

    @property
    def audit(self) -> "Audit":
        from afterword.api.audit import Audit

        return Audit(self.workspace)

    @property
    def browse(self) -> "Browse":
        from afterword.api.browse import Browse

        return Browse(self.workspace)

    @property
    def sync(self) -> "Sync":
        from afterword.sync.service import Sync

        return Sync(self.workspace)

    @property
    def truth(self) -> "Truth":
        from afterword.api.truth import Truth

        return Truth(self.workspace)

    @property
    def tidy(self) -> "Tidy":
        from afterword.api.organize import Tidy

        return Tidy(self.workspace)

    @contextmanager
    def as_shown(self, shown: Mapping[str, str | None]) -> Iterator[None]:
        """In this block, a write raises Outdated unless each id still has its revision."""
        before = self.workspace
        named = tuple((id, revision) for id, revision in shown.items() if revision)
        self.workspace = replace(before, shown=before.shown + named)
        try:
            yield
        finally:
            self.workspace = before

    def shown_with(self, waiting: Memory) -> dict[str, str]:
        """Return the revisions of a proposal and the memories it would change, for `as_shown`."""
        with self.workspace.read() as txn:
            return review.affected_revisions(txn, waiting)

    def remember(self, text: str, **fields: Unpack[Fields]) -> Outcome:
        """Store a memory. Raises InvalidInput, or SecretRefused if it contains a secret."""
        return self._remember({"text": text or "", **fields}, hold=False)

    def remember_from(self, message: str, text: str, **fields: Unpack[Fields]) -> Outcome:
        """Store a memory that has the message with this id as its evidence."""
        source = self.live_message(message)
        return self._remember({"text": text or "", **fields}, hold=False, evidence=source.id)

    def live_message(self, id: str) -> Message:
        """Return a live message. Raises Refused for a forgotten one, or another kind of record."""
        with self.workspace.read() as txn:
            source = txn.detail(id).record
            if not isinstance(source, Message):
                raise Refused(f"{txn.short_id(source)} is not a message in history.")
            if source.state is not State.LIVE:
                raise txn.inactive_error(source)
        return source

    def suggest(self, text: str, *, skill: bool = False, **fields: Unpack[Fields]) -> Outcome:
        """Queue a memory for review. Approving a `skill` also writes it as a SKILL.md."""
        values = validate_fields({"text": text or "", **fields})
        if not values.get("personal"):
            self.workspace.require_project()
        with self.workspace.write(adds=True) as txn:
            return review.suggest(txn, values, skill=skill)

    def hold(self, text: str) -> Outcome:
        """Store the person's text as held, until an assistant places it or the turn ends."""
        return self._remember({"text": text}, hold=True)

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
            outcome = holds.place(txn, txn.find_memory(id), how, targets, values)
        self._has_written = True
        return outcome

    def release_holds(self) -> None:
        """Make this session's held memories live, unchanged."""
        with self.workspace.read_unchecked() as read_txn:
            if not holds.held_in_session(read_txn):
                return
        with self.workspace.write() as write_txn:
            holds.release(write_txn)

    def update(
        self,
        id: str,
        *,
        text: str | None = None,
        revision: str | None = None,
        **fields: Unpack[Fields],
    ) -> Outcome:
        """Add a revision with the given fields changed. With `revision`, only on top of that."""
        values = validate_fields({"text": text, **fields})
        if not values:
            raise InvalidInput("Nothing to update. Give a new text or another field.")
        if values.get("personal") is False:
            self.workspace.require_project()
        with self.workspace.read() as read_txn:
            is_held = read_txn.find_memory(id).state is State.HELD
        with self.as_shown({id: revision}):
            if is_held:
                return self.place(id, Placement.DISTINCT, text=text, **fields)
            with self.workspace.write(adds=True) as write_txn:
                outcome = writes.update(write_txn, write_txn.find_memory(id), values)
        self._has_written = True
        return outcome

    def forget(self, id: str) -> Outcome:
        """Stop recalling a record. `restore` brings it back."""
        with self.workspace.write() as txn:
            if excerpt := txn.find_excerpt(id):
                return excerpt_verdicts.forget(txn, excerpt)
            return writes.forget(txn, id)

    def restore(self, id: str) -> Outcome:
        """Bring back a record that was forgotten, superseded or rejected, or has expired."""
        with self.workspace.write() as txn:
            if excerpt := txn.find_excerpt(id):
                return excerpt_verdicts.restore(txn, excerpt)
            return writes.restore(txn, id)

    def undo(self, id: str | None = None, *, expected: str | None = None) -> UndoResult:
        """Undo the latest change here, or the latest to one record, and return what changed.

        With `expected`, only if that is still the `change` of `last_change`.
        """
        with self.workspace.write() as txn:
            return undo(txn, id, expected)

    def last_change(self, id: str) -> RevisionLogEntry | None:
        """Return the log entry that `undo(id)` would revert, if there is one."""
        with self.workspace.read() as txn, suppress(NotFound):
            return latest_entry(txn, id)
        return None

    def purge(self, id: str) -> Record:
        """Permanently erase every revision of a record, and return its tombstone.

        An excerpt is erased by erasing the messages that it quotes.
        """
        require_person(self.workspace.caller, "purge")
        with self.workspace.write() as txn:
            tombstone = purge.purge(txn, txn.find_excerpt(id) or txn.find(id))
        self._runtime.database.erase_purged_bytes()
        return tombstone

    def find_text(self, text: str) -> list["Occurrence"]:
        """Find the records of all projects that contain `text`, also encoded or in a revision."""
        from afterword.api import purge_text

        return purge_text.find(self.workspace, text)

    def purge_text(self, text: str) -> "TextPurge":
        """Permanently redact `text` in all projects and the snapshots, and blocklist it."""
        from afterword.api import purge_text

        return purge_text.purge(self.workspace, text)

    def allow_text(self, text: str) -> None:
        """Remove a purged text from the blocklist. Nothing that was erased comes back."""
        from afterword.api import purge_text

        purge_text.allow(self.workspace, text)

    def holding(self, text: str) -> list[Memory]:
        """Return the memories and proposals here with `text` in any revision, retired ones too."""
        require_person(self.workspace.caller, "search revisions")
        with self.workspace.read() as txn:
            return purge.memories_containing(txn, text)

    def quotations_of(self, id: str) -> "QuotationIndex":
        """Collect the text of a record that is about to be purged, for `still_quoting`."""
        from afterword.memory.purge_quotes import quotations_of

        require_person(self.workspace.caller, "purge")
        with self.workspace.read() as txn:
            record = txn.find_any(id)
            quoted = txn.evidence(record) if isinstance(record, Excerpt) else ()
            return quotations_of(txn.tables, quoted or [record])

    def still_quoting(self, purged: "QuotationIndex") -> tuple["Quote", ...]:
        """Return the records of any project that repeat the purged text in any revision."""
        from afterword.memory.purge_quotes import still_quoting

        require_person(self.workspace.caller, "search all projects")
        with self.workspace.read() as txn:
            return still_quoting(txn.tables, purged)

    def remnants(self) -> list["RemainingCopy"]:
        """Return the snapshots, backups and remotes that may still contain purged text."""
        from afterword.maintenance.backups import REMOTE, RemainingCopy
        from afterword.sync import remote_names

        remotes = [RemainingCopy(x, REMOTE, certain=False) for x in remote_names(self.workspace)]
        return [*self.backups.remnants(), *remotes]

    def connect(self, source: str, relation: str, target: str) -> Edge:
        """Add an edge between two entities of the graph."""
        require_person(self.workspace.caller, "draw an edge")
        with self.workspace.write(adds=True) as txn:
            return edges.connect(txn, source, relation, target)

    def disconnect(self, source: str, target: str) -> list[Edge]:
        """Remove the edges between two entities, and return them."""
        require_person(self.workspace.caller, "remove an edge")
        with self.workspace.write() as txn:
            return edges.disconnect(txn, source, target)

    def pending(self, *, everything: bool = False) -> list[Memory]:
        """Return the review queue: proposals, then the best candidates or with `everything` all."""
        require_person(self.workspace.caller, "see the review queue")
        with self.workspace.read() as txn:
            limit = None if everything else SHOWN_CANDIDATES
            return txn.tables.memories.awaiting_review(txn.whole_project, limit)

    def awaiting_verdict(self, id: str) -> Memory:
        """Return the proposal or unreviewed note with this id. Raises Refused if it is neither."""
        with self.workspace.read() as txn:
            return review.find_reviewable(txn, id)

    def related_memories(self, waiting: Memory) -> list[Hit]:
        """Return the live memories on a proposal's subject, first those that it contradicts."""
        with self.workspace.read() as txn:
            return build_hits(txn.tables, review.related_memories(txn, waiting))

    def effect_of(self, waiting: Memory) -> str:
        """Describe in one line what approving a proposal would do."""
        with self.workspace.read_unchecked() as txn:
            return review.describe_effect(txn, waiting)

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
        require_person(self.workspace.caller, "approve a proposal")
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

    def approve_as_one(self, shown: Mapping[str, str | None], text: str | None = None) -> Memory:
        """Merge several proposals or notes into one confirmed memory, with `text` or all of theirs.

        `shown` maps their ids to the revisions that the person read, or to None for any.
        """
        require_person(self.workspace.caller, "approve a proposal")
        with self.as_shown(shown), self.workspace.write() as txn:
            memory = review.approve_as_one(txn, shown, text)
        self._has_written = True
        return memory

    def amend(
        self,
        shown: Mapping[str, str | None],
        *,
        more_tags: Sequence[str] = (),
        **fields: Unpack[Fields],
    ) -> list[Memory]:
        """Edit several proposals or notes in one change. The proposals stay pending."""
        require_person(self.workspace.caller, "edit the review queue")
        values, tags = validate_fields(fields), validate_fields({"tags": more_tags})["tags"]
        if not (values or tags):
            raise InvalidInput("Nothing to change. Give a kind, a scope, tags or another field.")
        if values.get("personal") is False:
            self.workspace.require_project()
        with self.as_shown(shown), self.workspace.write(adds=True) as txn:
            amended = [review.amend(txn, id, values, tags) for id in shown]
        self._has_written = True
        return amended

    def reject(self, id: str, *, revision: str | None = None) -> Memory:
        """Reject a proposal, note or excerpt, with the unreviewed memories of the same text."""
        require_person(self.workspace.caller, "reject a proposal")
        with self.as_shown({id: revision}), self.workspace.write() as txn:
            if excerpt := txn.find_excerpt(id):
                return excerpt_verdicts.reject(txn, excerpt)
            return review.reject(txn, id)

    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        dry_run: bool = False,
        here: bool = False,
        progress: Progress | None = None,
    ) -> ImportReport:
        """Import an export, another tool's memory, Markdown notes or session logs, and index it.

        `format` overrides format detection, and `here` ignores the projects that another tool
        names. A `dry_run` gives the same report and changes nothing.
        """
        from afterword.api.imports import import_path

        if dry_run:
            return import_path(
                self.workspace, Path(path), progress, format, here=here, dry_run=True
            )
        earlier = model_setup.long_backlog(self._runtime)
        report = import_path(self.workspace, Path(path), progress, format, here=here)
        try:
            model_setup.embed_backlog(self._runtime, progress, skip=earlier)
        except ModelError as error:
            report.warning = f"The records are searchable by keyword only. {error}"
        return report

    def export_file(
        self,
        path: str | os.PathLike[str],
        *,
        everything: bool = False,
        personal: bool = True,
        forgotten: bool = False,
    ) -> ExportReport:
        """Write this project and the `personal` memory, or `everything`, as plain JSON Lines.

        What is `forgotten` is left out unless it is asked for.
        """
        from afterword.importers.native.jsonl import ExportSelection, export_file

        return export_file(
            self.workspace, Path(path), ExportSelection(everything, personal, forgotten)
        )

    def export_markdown(
        self, folder: str | os.PathLike[str], *, everything: bool = False
    ) -> ExportReport:
        """Write the live memories to MEMORY.md and USER.md, for people to read."""
        from afterword.importers.formats.markdown_export import export_folder

        require_person(self.workspace.caller, "export the library")
        return export_folder(self.workspace, Path(folder), everything=everything)

    def publish(self, folder: str | os.PathLike[str]) -> "PublishResult":
        """Write this project's confirmed memories to a portable repository."""
        from afterword.projects.publish import publish

        return publish(self.workspace, folder)

    def status(self) -> status.Status:
        """Report the state of library, project and model. A failure is reported, not raised."""
        return status.report(self.workspace)

    def doctor(self, *, quick: bool = False) -> list["Check"]:
        """Check each layer: thoroughly, or if `quick` within a few seconds."""
        from afterword.api.doctor import run_checks

        return run_checks(self.workspace, quick=quick)

    def salvage(self, *, progress: Progress | None = None) -> "SalvageReport | None":
        """Replace a damaged library with what can be read of it. None if it is not damaged."""
        from afterword.maintenance.repair import salvage

        return salvage(self.workspace, progress)

    def rebuild(self, *, progress: Progress | None = None) -> bool:
        """Rebuild heads, indexes and vectors. False if there is no library yet."""
        from afterword.maintenance.repair import rebuild

        return rebuild(self.workspace, progress)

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
            placed = None if hold else holds.place_if_repeated(txn, values)
            outcome = placed or writes.remember(txn, values, query, hold=hold)
        self._has_written = True
        return outcome


def open(
    cwd: str | os.PathLike[str] | None = None, *, home: str | os.PathLike[str] | None = None
) -> Library:
    """Open the library for the project of `cwd`. Nothing is created until the first write.

    `home` overrides `AFTERWORD_HOME`. Inside an agent's shell, the library acts as that agent.
    """
    return Library(open_workspace("python", cwd, home))
