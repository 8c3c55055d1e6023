"""Takes records in the native shape into the library, under the write rules."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from afterword.errors import InvalidInput, Refused
from afterword.history.recorder import cut_gap
from afterword.importers.report import ImportReport
from afterword.memory.change import Change
from afterword.memory.fields import FIELD_NAMES, checked, choice, label
from afterword.memory.rules import NeedsApproval, steers_every_session
from afterword.memory.topics import TOPICS
from afterword.records import (
    Author,
    Importance,
    Memory,
    Message,
    Proposal,
    Record,
    Scope,
    State,
    Trust,
)
from afterword.store.messages import within_limit
from afterword.text.display import well_formed
from afterword.text.secrets import redact
from afterword.text.times import parse_time

_ID = "[0-9a-f]{32}"
_SETTLED = "[0-9a-f]{16}"
_LINKS = ("parent", "supersedes", "merges")
_ROLES = {"user": "user", "human": "user", "assistant": "assistant"}
_MACHINE_ROLES = ("system", "developer", "tool", "function")
_STEERS = "it waits for review, since a model wrote it and it would steer every session"

Row = Mapping[str, Any]


@dataclass(frozen=True)
class _Links:
    """A memory's references, kept until the records that they name have arrived."""

    place: str
    memory: str
    fields: Mapping[str, Any]
    proposal: Proposal | None


@dataclass
class Intake:
    """One import. It spans many transactions, which `undo` takes back together."""

    report: ImportReport = field(default_factory=ImportReport)
    _local_ids: dict[str, str] = field(default_factory=dict)
    _links: list[_Links] = field(default_factory=list)
    _arrived: dict[str, Message] = field(default_factory=dict)

    @property
    def has_more(self) -> bool:
        return bool(self._links)

    def take(self, change: Change, placed_records: Iterable[tuple[str, Row]]) -> None:
        """Store each memory or message, or note in the report why not."""
        self._arrived = {}
        for place, record in placed_records:
            self._take(change, place, record)
        change.mark([*self._arrived.values()], State.LIVE, "import")

    def _take(self, change: Change, place: str, record: Row) -> None:
        row = {name.strip().lower(): x for name, x in record.items() if x not in ("", None)}
        try:
            with change.tables.savepoint():
                if "role" in row:
                    left_out = self._take_message(change, place, row)
                else:
                    left_out = self._take_memory(change, place, row)
                    change.check_budget()
        except (InvalidInput, Refused) as error:
            self.report.note("failed", str(error).removeprefix("Not stored: "), place)
            return
        if left_out:
            self.report.note("skipped", left_out, place)
        else:
            self.report.imported += 1

    def finish(self, change: Change) -> None:
        """Join parents, successors and proposals to what they name."""
        # Parents first, so that a superseded one hands its children on.
        for step in (self._attach, self._replace):
            for links in self._links:
                memory = change.tables.memories.get(links.memory)
                try:
                    with change.tables.savepoint():
                        if memory is not None and memory.state is not State.PURGED:
                            step(change, memory, links)
                except Refused as error:
                    self.report.note("altered", f"a link was dropped: {error}", links.place)

    def _take_memory(self, change: Change, place: str, row: Row) -> str | None:
        given = {name: row[name] for name in row.keys() & FIELD_NAMES}
        given |= {k: change.tables.vault.redact(v) for k, v in given.items() if isinstance(v, str)}
        fields = checked({**given, "text": given.get("text") or ""}, redacting=True)
        links = {name: fields.pop(name) for name in _LINKS if fields.get(name)}
        memory = _memory(change, row, {k: v for k, v in fields.items() if k not in _LINKS})
        outside_id = _optional(row, "id")
        proposal = _proposal(row, memory)
        memory = replace(memory, id=_local_id(change, outside_id, memory))
        # A capsule has the text of its originals, and is not one of them.
        by_text = outside_id is None or (memory.is_active and "merges" not in links)
        known = _known_copy(change, memory, by_text=by_text)
        if outside_id:
            self._local_ids[outside_id] = (known or memory).id
        if change.tables.memories.was_purged(memory.text, memory.project):
            return "purged earlier"
        if successor := _optional(row, "superseded_by"):
            links["superseded_by"] = successor
        if known is not None:
            if known.state is State.PURGED:
                return "purged earlier"
            if not _was_undone(change, known):
                # An earlier run may have stopped, or failed on the record that a link names.
                if (links or proposal) and _is_as_imported(change, known):
                    self._links.append(_Links(place, known.id, links, proposal))
                return "already in the library"
            memory = replace(memory, id=known.id)
        if memory.is_active and memory.trust is Trust.AGENT and steers_every_session(memory):
            memory = replace(memory, trust=Trust.PENDING)
            self.report.note("altered", _STEERS, place)
        try:
            saved = change.save(memory, "import")
        except NeedsApproval:
            saved = change.save(replace(memory, trust=Trust.PENDING, state=State.LIVE), "import")
        if sum(x.given for x in saved.anchors) < sum(x.given for x in memory.anchors):
            self.report.note(
                "altered", "an anchor was dropped: it is no file of the project", place
            )
        if fields["text"].count("[redacted]") > row["text"].count("[redacted]"):
            self.report.note("altered", "a secret was redacted", place)
        if links or proposal:
            self._links.append(_Links(place, memory.id, links, proposal))
        return None

    def _take_message(self, change: Change, place: str, row: Row) -> str | None:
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
        whole = redact(change.tables.vault.redact(well_formed(row.get("text", "")))).strip()
        if not whole:
            return "the message is empty"
        text = within_limit(whole)
        project, session = _project(change, row), _optional(row, "session") or ""
        time = parse_time(row["time"], "time")
        speaker, ref = _optional(row, "speaker"), _optional(row, "ref")
        earlier = change.tables.messages.get(str(row.get("id")))
        # An import from before a link made its ids from the project as it was then.
        members = change.tables.projects.members(project)
        parts = (session, role, ref, time.isoformat(), text)
        ids = [change.tables.identity.digest(member, *parts) for member in members]
        message = Message(
            id=next(iter(change.tables.messages.known(ids)), ids[0]) if ids[1:] else ids[0],
            project=project,
            session=session,
            role="user" if role == "user" else "assistant",
            text=text,
            time=time,
            host=_optional(row, "host") or "import",
            speaker=speaker,
            ref=ref,
        )
        known = earlier if earlier and earlier.project == project else None
        if change.tables.sessions.cleared_at(members, session) >= time.timestamp():
            return "purged earlier"
        is_twin = not known and "id" in row and change.tables.sessions.twin(message) is State.LIVE
        if known or is_twin or not change.tables.messages.add(message):
            known = known or change.tables.messages.get(message.id)
            if known is None or known.id in self._arrived or not _was_undone(change, known):
                return "already in the library"
        self._arrived[(known or message).id] = known or message
        if text != whole:
            self.report.note("altered", "the message was cut at 1 MiB", place)
            change.tables.exhibits.add_gap(cut_gap(message))
        return None

    def _attach(self, change: Change, memory: Memory, links: _Links) -> None:
        if "parent" in links.fields:
            named = links.fields["parent"]
            parent = named if named in TOPICS else self._linked(change, named, memory)
            if memory.is_active and not change.can_hold(parent, memory):
                raise Refused("the parent is not live, or is in another scope")
            if parent != memory.parent:
                change.save(replace(memory, parent=parent), "import")

    def _replace(self, change: Change, memory: Memory, links: _Links) -> None:
        values: dict[str, Any] = {
            name: self._linked(change, links.fields[name], memory)
            for name in links.fields.keys() & {"supersedes", "superseded_by"}
        }
        if "merges" in links.fields:
            values["merges"] = tuple(
                self._linked(change, x, memory) for x in links.fields["merges"]
            )
        if links.proposal:
            target = self._linked(change, links.proposal.target, memory)
            values["proposal"] = replace(links.proposal, target=target)
        linked = replace(memory, **values)
        if linked == memory:
            return
        if change.caller.is_agent and linked.merges and linked.parent is None:
            raise Refused("an agent's merge needs a parent")
        try:
            with change.tables.savepoint():
                (change.save_replacing if linked.is_active else change.save)(linked, "import")
        except NeedsApproval:
            change.save(replace(linked, trust=Trust.PENDING), "import")

    def _linked(self, change: Change, outside_id: str, memory: Memory) -> str:
        other = change.tables.memories.get(self._local_ids.get(outside_id, outside_id))
        if other is not None and change.caller.is_agent and not change.view.covers(other):
            other = None
        if other is None or other.id == memory.id or other.project not in (None, memory.project):
            raise Refused("it names a memory that is neither in the file nor in this project")
        return other.id


def _memory(change: Change, row: Row, fields: dict[str, Any]) -> Memory:
    scope = choice(Scope, "scope", row.get("scope") or Scope.PROJECT)
    is_personal = fields.pop("personal", False) or scope is Scope.PERSONAL
    trust = choice(Trust, "trust", row.get("trust") or Trust.CONFIRMED)
    if trust in (Trust.HISTORY, Trust.EXTERNAL):
        raise InvalidInput("a memory's trust is confirmed, agent or pending")
    state = choice(State, "state", row.get("state") or State.LIVE)
    if state in (State.PURGED, State.APPLIED):
        raise InvalidInput(f"a memory that was {state} cannot be imported")
    draft = change.draft(fields["text"])
    dates = [row.get(name) for name in ("created", "time", "date", "updated")]
    created = parse_time(next(filter(None, dates), draft.created), "created")
    memory = replace(
        draft,
        **{**fields, "title": fields.get("title") or draft.title},
        project=None if is_personal else _project(change, row),
        task=None if is_personal else _optional(row, "task") or draft.task,
        trust=trust,
        state=State.LIVE if state is State.HELD else state,
        created=created,
        updated=parse_time(row.get("updated") or created, "updated"),
        evidence=(),
        refs=_refs(row),
        skill=skill
        if re.fullmatch("[a-z0-9-]{1,60}", skill := str(row.get("skill", "")))
        else None,
        score=row["score"] if trust is Trust.PENDING and type(row.get("score")) is float else None,
    )
    if change.caller.is_agent:
        trust = Trust.AGENT if trust is Trust.CONFIRMED else trust
        task = None if is_personal else draft.task
        # An agent's important memory needs a parent, which a file cannot be trusted to bring.
        return replace(memory, trust=trust, importance=Importance.NORMAL, task=task)
    if isinstance(marks := row.get("settled"), list):
        memory = replace(
            memory, settled=tuple(x for x in map(str, marks) if re.fullmatch(_SETTLED, x))
        )
    if isinstance(origin := row.get("provenance"), dict):
        provenance = replace(
            draft.provenance,
            author=choice(Author, "author", origin.get("author") or Author.PERSON),
            time=parse_time(origin.get("time") or created, "provenance time"),
            host=_optional(origin, "host") or draft.provenance.host,
            session=_optional(origin, "session"),
            device=_optional(origin, "device") or draft.provenance.device,
        )
        return replace(memory, provenance=provenance)
    return memory


def _refs(row: Row) -> tuple[str, ...]:
    if not isinstance(given := row.get("refs", []), list):
        raise InvalidInput("refs must be a list of texts")
    return tuple(redact(ref) for each in given if (ref := label("refs", each)))


def _project(change: Change, row: Row) -> str:
    """This project, unless a whole-library export says that the record is another's."""
    other = row.get("project")
    assert change.view.project is not None
    if not isinstance(other, dict):
        return change.view.project
    if change.caller.is_agent:
        raise Refused("an agent cannot import into another project")
    project = str(other.get("id"))
    if not re.fullmatch(_ID, project):
        raise InvalidInput("project has no id")
    name = _optional(other, "name") or project[:8]
    return change.tables.projects.adopt(project, name, change.caller.author)


def _proposal(row: Row, memory: Memory) -> Proposal | None:
    given = row.get("proposal")
    if not isinstance(given, dict) or memory.trust is not Trust.PENDING:
        return None
    action, names = given.get("action"), given.get("fields") or []
    allowed = (FIELD_NAMES - {"personal"}) | {"project", "task"}
    is_known = isinstance(names, list) and all(isinstance(x, str) and x in allowed for x in names)
    if action not in ("update", "forget", "restore") or not is_known:
        raise InvalidInput("the proposal has an unknown action or field")
    return Proposal(action, str(given.get("target")), tuple(names))


def _local_id(change: Change, outside_id: str | None, memory: Memory) -> str:
    """The file's id if it is one of ours and no other scope uses it, or else one made from it."""
    if outside_id is None:
        return memory.id
    if re.fullmatch(_ID, outside_id):
        taken = change.get(outside_id)
        if taken is None or (
            isinstance(taken, Memory)
            and (taken.project == memory.project or taken.state is State.PURGED)
        ):
            return outside_id
        return change.tables.identity.digest(memory.project, outside_id)
    # Ids such as 1 or "a" recur in unrelated files, so the text has to match as well.
    return change.tables.identity.digest(memory.project, outside_id, memory.text)


def _known_copy(change: Change, memory: Memory, *, by_text: bool) -> Memory | None:
    """What an earlier import or write made of this record, even if it was forgotten since."""
    memories = change.tables.memories
    known = memories.get(memory.id)
    if known is None and by_text:
        for twin in memories.with_text(memory.text):
            is_same = twin.project == memory.project and memory.ref in (None, twin.ref)
            applies = twin.task in (None, memory.task) and twin.state is not State.APPLIED
            is_only_proposed = twin.trust is Trust.PENDING and memory.trust is Trust.CONFIRMED
            if is_same and applies and twin.proposal is None and not is_only_proposed:
                return twin
    return known


def _was_undone(change: Change, record: Record) -> bool:
    """Whether `undo` took back its arrival, so that the person may import it afresh."""
    if change.caller.is_agent or record.state is not State.FORGOTTEN:
        return False
    return not any(change.tables.log.standing_entries(record.id))


def _is_as_imported(change: Change, memory: Memory) -> bool:
    entries = change.tables.log.standing_entries(memory.id)
    return {(each.action, each.author) for each in entries} == {("import", change.caller.author)}


def _optional(row: Row, name: str) -> str | None:
    text = None if row.get(name) is None else label(name, row[name])
    return text and redact(text)
