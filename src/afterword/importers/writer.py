"""Takes records in the native shape into the library, under the write rules."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from afterword.errors import InvalidInput, Refused
from afterword.history.raw_evidence import require_private_place
from afterword.history.recorder import cut_gap
from afterword.importers import reimport
from afterword.importers.links import Linker, Links
from afterword.importers.native import edges_and_settings, exclusions, fields, revisions
from afterword.importers.native.fields import Row
from afterword.importers.report import ImportReport
from afterword.locations import Locations
from afterword.memory import rejected_text
from afterword.memory.permissions import NeedsApproval, steers_every_session
from afterword.memory.topics import TOPICS
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Memory, Message, MessageMetadata, Proposal, Record, State, Trust
from afterword.store.codec import metadata_from_dict
from afterword.store.history.messages import within_limit
from afterword.store.history.metadata import cleaned
from afterword.store.projects.deletions import Deleted
from afterword.store.tables import Tables
from afterword.text.display import well_formed
from afterword.text.secrets import REDACTED, redact
from afterword.text.timestamps import parse_time

_ROLES = {"user": "user", "human": "user", "assistant": "assistant"}
_EXTRAS = {"edge": "edges", "setting": "settings", exclusions.KEY: "exclusions from harvests"}
_MACHINE_ROLES = ("system", "developer", "tool", "function")
_PAST_BUDGET = "it was stored, but exceeds pinned_bytes; `afterword pin` shows what to trim"
_STEERS = "it waits for review, since a model wrote it and it would steer every session"


@dataclass
class Intake:
    """One import. It spans many transactions, which `undo` takes back together."""

    report: ImportReport
    locations: Locations
    is_native: bool = False
    """Whether the lines can be an export of ours, which may bring back a deleted project."""
    past_budget: set[str] = field(default_factory=set)
    """The places of the pins and rules that `pinned_bytes` does not keep out."""
    files: reimport.Reimport = field(default_factory=reimport.Reimport)
    _links: Linker = field(default_factory=Linker)
    _last_settings: list[tuple[str, str, edges_and_settings.Timeline]] = field(default_factory=list)
    _arrived: dict[str, Message] = field(default_factory=dict)
    _edges: edges_and_settings.KnownEdges = field(default_factory=dict)
    _deleted: Deleted | None = None

    @property
    def has_more(self) -> bool:
        return bool(self._links.waiting or self._last_settings)

    def take(
        self, txn: WriteTransaction, placed: Iterable[tuple[str, Row]], *, is_here: bool
    ) -> None:
        """Store each line, or note in the report why not. `is_here` is about `change`."""
        self._arrived, self._edges = {}, {}
        if self._deleted is None and self.is_native and not txn.caller.is_agent:
            self._deleted = Deleted(txn.tables)
        seen: Counter[str | None] = Counter()
        for place, record in placed:
            try:
                with txn.tables.savepoint():
                    project, is_record = self._take(txn, place, fields.lowered(record))
            except (InvalidInput, Refused) as error:
                self.report.note("failed", str(error).removeprefix("Not stored: "), place)
            else:
                seen[project] += is_record
        for state in (State.LIVE, State.FORGOTTEN):
            txn.mark([x for x in self._arrived.values() if x.state is state], state, "import")
        projects = txn.tables.projects
        for project, count in seen.items():
            if project and not (is_here and project == txn.view.project):
                name = projects.name(project) or ""
                self.report.elsewhere(project, name, count, projects.has_folder(project))

    def _take(self, txn: WriteTransaction, place: str, row: Row) -> tuple[str | None, bool]:
        """The line's project, and whether a record was imported."""
        extra = next((x for x in _EXTRAS if x in row and "text" not in row), None)
        project: str | None
        if extra == exclusions.KEY:
            project, left_out = None, self._take_exclusions(txn, row)
        elif extra:
            left_out = self._take_extra(txn, project := fields.project(txn, row), row)
        elif "role" in row:
            left_out = self._take_message(txn, place, project := fields.project(txn, row), row)
        else:
            memory, links = fields.memory(txn, row)
            project, left_out = memory.project, self._take_memory(txn, place, row, memory, links)
            self._check_budget(txn, place)
        if left_out:
            self.report.note("skipped", left_out, place)
        elif extra:
            self.report.carry(_EXTRAS[extra])
        else:
            self.report.imported += 1
        return project, not (left_out or extra)

    def finish(self, txn: WriteTransaction) -> None:
        self._links.join(txn, self.report)
        for project, name, timeline in self._last_settings:
            edges_and_settings.take_setting(txn.tables, project, name, timeline)

    def _check_budget(self, txn: WriteTransaction, place: str) -> None:
        try:
            txn.check_budget()
        except Refused:
            if place not in self.past_budget:
                raise
            self.report.note("altered", _PAST_BUDGET, place)

    def _take_exclusions(self, txn: WriteTransaction, row: Row) -> str | None:
        if txn.caller.is_agent:
            return "only a person can import what harvests leave out"
        return None if exclusions.take(txn, self.locations, row) else "already in the library"

    def _take_extra(self, txn: WriteTransaction, project: str, row: Row) -> str | None:
        if txn.caller.is_agent:
            return "only a person can import edges and settings"
        if "edge" in row:
            return edges_and_settings.take_edge(txn, project, row["edge"], self._edges)
        name, timeline = edges_and_settings.read_setting(row["setting"])
        if edges_and_settings.is_set(txn.tables, project, name):
            return "the project has this setting already"
        if (name, timeline[-1][0]) == ("capture", "raw"):
            require_private_place(self.locations)
        if name in edges_and_settings.LAST_SETTINGS:
            self._last_settings.append((project, name, timeline))
        else:
            edges_and_settings.take_setting(txn.tables, project, name, timeline)
        return None

    def _take_memory(
        self, txn: WriteTransaction, place: str, row: Row, memory: Memory, links: dict[str, Any]
    ) -> str | None:
        outside_id = fields.optional(row, "id")
        proposal = fields.proposal(row, memory)
        memory = replace(memory, id=self._memory_id(txn, outside_id, memory, proposal))
        if self._deleted:
            self._deleted.lift_tombstones(txn.tables, memory.id)
        # A capsule has the text of its originals, and is not one of them.
        by_text = outside_id is None or (memory.is_active and "merges" not in links)
        earlier = self.files.earlier(place, memory)
        known = earlier.memory if earlier else _known_copy(txn, memory, by_text=by_text)
        self.files.trace(txn, place, (known or memory).id)
        if outside_id:
            self._links.local_ids[outside_id] = (known or memory).id
        if revisions.was_restored(memory, row):
            self._links.restored.add((known or memory).id)
        if txn.tables.memories.was_purged(memory.text, memory.project):
            return "purged earlier"
        is_edited = earlier is not None and reimport.is_edited(earlier, memory)
        if (known is None or is_edited) and _was_turned_down(txn, memory, proposal):
            return "rejected or forgotten earlier"
        if earlier and is_edited:
            if not reimport.update(txn, earlier, memory):
                return "its edit waits for review"
            self.report.note("altered", "its memory was updated", place)
            return None
        if isinstance(evidence := row.get("evidence"), list) and not txn.caller.is_agent:
            links["evidence"] = tuple(well_formed(str(each)) for each in evidence)
            self._links.wanted.update(links["evidence"])
        if known is not None:
            if known.state is State.PURGED:
                return "purged earlier"
            if not _may_return(txn, known):
                # An earlier run may have stopped, or failed on the record that a link names.
                if (links or proposal) and _is_as_imported(txn, known):
                    retires = known.is_active
                    self._links.waiting.append(Links(place, known.id, links, proposal, retires))
                return "already in the library"
            memory = replace(memory, id=known.id)
        if memory.is_active and memory.trust is Trust.AGENT and steers_every_session(memory):
            memory = replace(memory, trust=Trust.PENDING)
            self.report.note("altered", _STEERS, place)
        try:
            if known:
                saved = txn.save(memory, "import")
            else:
                linked = partial(self._former_link, txn, memory)
                saved = revisions.save_with_past(txn, memory, row, linked)
        except NeedsApproval:
            saved = txn.save(replace(memory, trust=Trust.PENDING, state=State.LIVE), "import")
        if sum(x.given for x in saved.anchors) < sum(x.given for x in memory.anchors):
            self.report.note(
                "altered", "an anchor was dropped: it is no file of the project", place
            )
        if fields.has_long_title(row):
            self.report.note("altered", "the title was too long, and was shortened", place)
        if memory.text.count("[redacted]") > row["text"].count("[redacted]"):
            self.report.note("altered", "a secret was redacted", place)
        if links or proposal:
            retires = saved.is_active
            self._links.waiting.append(Links(place, memory.id, links, proposal, retires))
        return None

    def _former_link(self, txn: WriteTransaction, memory: Memory, named: str) -> str | None:
        """An earlier revision cannot wait for the lines that follow, so their ids are foreseen."""
        if named in TOPICS:
            return named
        if known := self._links.local_ids.get(named):
            return known
        return self._memory_id(txn, named, memory, None) if re.fullmatch(fields.ID, named) else None

    def _memory_id(
        self,
        txn: WriteTransaction,
        outside_id: str | None,
        memory: Memory,
        proposal: Proposal | None,
    ) -> str:
        if self._deleted is None or outside_id is None:
            return _local_id(txn, outside_id, memory, proposal)
        latest_id = self._deleted.latest_id
        return latest_id(_local_id(txn, latest_id(outside_id), memory, proposal))

    def _returning_id(self, txn: WriteTransaction, project: str, ids: list[str]) -> str | None:
        """The new id of a message that went with the project's deletion under one of `ids`."""
        if (deleted := self._deleted) is None:
            return None
        gone = filter(None, (txn.tables.messages.get(x) for x in ids if x in deleted))
        return next((deleted.latest_id(x.id) for x in gone if x.project == project), None)

    def _take_message(
        self, txn: WriteTransaction, place: str, project: str, row: Row
    ) -> str | None:
        spelling = str(row["role"]).strip().lower()
        if spelling in _MACHINE_ROLES:
            return "the role is neither user nor assistant"
        if (role := _ROLES.get(spelling)) is None:
            raise InvalidInput("role must be user or assistant")
        for name in ("session", "time"):
            if row.get(name) is None:
                raise InvalidInput(f"a message needs a {name}")
        if not isinstance(row.get("text", ""), str):
            raise InvalidInput("text must be text")
        whole = redact(txn.tables.screens.redact(well_formed(row.get("text", "")))).strip()
        if not whole:
            return "the message is empty"
        text = within_limit(whole)
        session = fields.optional(row, "session") or ""
        time = parse_time(row["time"], "time")
        is_forgotten = str(row.get("state")).lower() == State.FORGOTTEN
        speaker, ref = fields.optional(row, "speaker"), fields.optional(row, "ref")
        # An import from before a link made its ids from the project as it was then.
        members = txn.tables.projects.members(project)
        parts = (session, role, ref, time.isoformat(), text)
        ids = [txn.tables.identity.digest(member, *parts) for member in members]
        outside_id, sessions = well_formed(str(row.get("id"))), txn.tables.sessions
        returning = self._returning_id(txn, project, [outside_id, *ids]) if "id" in row else None
        earlier = txn.tables.messages.get(returning or outside_id)
        ids = [returning] if returning else ids
        message = Message(
            id=next(iter(txn.tables.messages.known(ids)), ids[0]) if ids[1:] else ids[0],
            project=project,
            session=session,
            role="user" if role == "user" else "assistant",
            text=text,
            time=time,
            host=fields.optional(row, "host") or "import",
            speaker=speaker,
            ref=ref,
            state=State.FORGOTTEN if is_forgotten else State.LIVE,
            metadata=_metadata(txn, row),
        )
        message = txn.tables.screens.redact_message(message)
        known = earlier if earlier and earlier.project == project else None
        # One that was redacted since an earlier import has another id now.
        may_have_twin = "id" in row or REDACTED in text
        if not known and may_have_twin and (twin := sessions.twin_id(message)):
            # A harvest here may have brought it before the export of another library does.
            known = txn.tables.messages.get(twin)
        if outside_id in self._links.wanted:
            self._links.local_ids[outside_id] = (known or message).id
        cleared_at = sessions.cleared_alone_at if returning else sessions.cleared_at
        is_here = known is not None and known.state is not State.PURGED
        if not is_here and cleared_at(members, session) >= time.timestamp():
            return "purged earlier"
        if known or not txn.tables.messages.add(message):
            known = known or txn.tables.messages.get(message.id)
            if known and message.metadata and not txn.caller.is_agent:
                txn.tables.messages.update_metadata(known.id, message.metadata)
            if known is None or known.id in self._arrived or not _may_return(txn, known):
                return "already in the library"
        self._arrived[(known or message).id] = replace(known or message, state=message.state)
        if text != whole:
            self.report.note("altered", "the message was cut at 1 MiB", place)
            txn.tables.exhibits.add_gap(cut_gap(message))
        return None


def _metadata(txn: WriteTransaction, row: Row) -> MessageMetadata | None:
    """Other tools' exports have a `metadata` too, which means something else."""
    try:
        metadata = metadata_from_dict(row.get("metadata"))
    except ValueError:
        return None
    return cleaned(metadata, lambda text: redact(txn.tables.screens.redact(well_formed(text))))


def _local_id(
    txn: WriteTransaction, outside_id: str | None, memory: Memory, proposal: Proposal | None
) -> str:
    """The file's id if it is one of ours and no other scope uses it, or else one made from it.

    A second run must find it again, however the person has changed the memory since.
    """
    tables = txn.tables
    if outside_id is None:
        parts = [memory.text, memory.trust, memory.task, memory.ref, str(proposal)]
    elif re.fullmatch(fields.ID, outside_id):
        if (taken := txn.get(outside_id)) is None or _is_same(tables, taken, memory.project):
            return outside_id
        parts = [outside_id]
    else:
        # Ids such as 1 or "a" recur in unrelated files, so the text has to match as well.
        parts = [outside_id, memory.text]
    # An import from before a link made its ids from the project as it was then.
    members = tables.projects.members(memory.project) if memory.project else []
    ids = (tables.identity.digest(x, *parts) for x in members if x != memory.project)
    return next(filter(tables.memories.get, ids), tables.identity.digest(memory.project, *parts))


def _is_same(tables: Tables, taken: Record, project: str | None) -> bool:
    """Whether the record with a line's id is that line's, if only from before a change of scope."""
    if not isinstance(taken, Memory):
        return False
    if taken.project == project or taken.state is State.PURGED:
        return True
    is_moved = None in (taken.project, project)
    return is_moved and any(x.memory.project == project for x in tables.past.of(taken.id))


def _known_copy(txn: WriteTransaction, memory: Memory, *, by_text: bool) -> Memory | None:
    """What an earlier import or write made of this record, even if it was forgotten since."""
    memories = txn.tables.memories
    known = memories.get(memory.id)
    if known is None and by_text:
        for twin in memories.with_text(memory.text):
            is_same = twin.project == memory.project and memory.ref in (None, twin.ref)
            applies = twin.task in (None, memory.task) and twin.state is not State.APPLIED
            is_only_proposed = twin.trust is Trust.PENDING and memory.trust is Trust.CONFIRMED
            if is_same and applies and twin.proposal is None and not is_only_proposed:
                return twin
    return known


def _was_turned_down(txn: WriteTransaction, memory: Memory, proposal: Proposal | None) -> bool:
    """The file's own verdicts do not count, since it also has what the person stored after them."""
    is_said = rejected_text.is_current(memory) and proposal is None
    return is_said and rejected_text.repeats(txn, memory, change=txn.stamp.change)


def was_undone(tables: Tables, record: Record) -> bool:
    """Whether `undo` took back its arrival, so that the person may import it afresh."""
    if record.state is not State.FORGOTTEN:
        return False
    if isinstance(record, Message):
        version = tables.log.version()
        return record.id not in tables.memo.get("changed", version, tables.past.changed_messages)
    return not any(tables.log.standing_entries(record.id))


def _may_return(txn: WriteTransaction, record: Record) -> bool:
    return not txn.caller.is_agent and was_undone(txn.tables, record)


def _is_as_imported(txn: WriteTransaction, memory: Memory) -> bool:
    entries = txn.tables.log.standing_entries(memory.id)
    return {(each.action, each.author) for each in entries} == {("import", txn.caller.author)}
