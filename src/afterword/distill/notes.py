"""Asks for the notes of a session's next part, and stores them under the write rules."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from afterword.distill import instructions
from afterword.distill.findings import Finding, findings_in, valid_text
from afterword.distill.grounding import Grounding
from afterword.distill.related import related_budget, related_memories, shown_text
from afterword.distill.request import ModelRequest, label_of, parse_answer, to_json, workspace_of
from afterword.distill.transcript import SessionPart, parts_of
from afterword.errors import InvalidInput, Refused
from afterword.history.excerpts.rounds import metadata_of
from afterword.memory import writes
from afterword.memory.write_transaction import WriteTransaction
from afterword.recall.distilled_notes import MAX_HAND_OFFS
from afterword.records import (
    Kind,
    Memory,
    Message,
    Quote,
    State,
    local_day,
)
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.history.distilled import PendingSession, Position
from afterword.store.revision_log import DISTILL, ChangeStamp
from afterword.store.tables import Tables
from afterword.text.passages import abridge
from afterword.text.secrets import redact
from afterword.text.similarity import term_set
from afterword.text.token_estimate import estimate_tokens
from afterword.text.tokenize import total_salience

HAND_OFF_LIFETIME = timedelta(days=30)

_HAND_OFF_QUOTE_TOKENS = 20


@dataclass(frozen=True)
class NotesTask:
    """The request for one part of a session."""

    workspace: Workspace
    session: PendingSession
    since: Position
    until: Position
    part: SessionPart
    related: Sequence[Memory]

    @cached_property
    def request(self) -> ModelRequest:
        data = {
            "memories": [
                [label_of(x), local_day(x.updated), redact(shown_text(x))] for x in self.related
            ],
            "date": local_day(self.part.messages[-1].time),
            # Stored text may contain a secret that only the current rules detect.
            "session": [[label, redact(text)] for label, text in self.part.data],
        }
        return ModelRequest(instructions.NOTES, to_json(data))

    def store(self, answer: str) -> int:
        """Store the answer's valid notes, and return how many. Raises AfterwordError.

        If the part has changed since the request, nothing is stored and it stays pending.
        """
        parsed = parse_answer(answer, "notes", list)
        grounding = Grounding(self.part.lines)
        findings = list(findings_in(parsed["notes"], self.part.lines, grounding))
        with self.workspace.write(adds=True) as txn:
            if not self._is_current(txn.tables):
                return 0
            txn.tables.distilled.record(self.session.number, self.until)
            if (text := valid_text(parsed.get("hand_off"))) and grounding.supports(text):
                _store_hand_off(txn, text, self.part)
            return sum(self._store_note(txn, each) for each in findings)

    def _is_current(self, tables: Tables) -> bool:
        return tables.distilled.until(self.session.number) == self.since and all(
            (stored := tables.messages.get(each.id))
            and (stored.state, stored.project, stored.text) == (State.LIVE, each.project, each.text)
            for each in self.part.messages
        )

    def _store_note(self, txn: WriteTransaction, finding: Finding) -> bool:
        note = replace(
            _draft(txn, finding.text, finding.source, finding.quote),
            kind=finding.kind,
            triggers=finding.triggers,
            expires=finding.source.time + finding.lifetime if finding.lifetime else None,
        )
        named = (x.id for x in self.related if label_of(x) == finding.replaces)
        old = txn.tables.memories.get(next(named, ""))
        # A temporary note would leave nothing in the other's place when it expires.
        if old and old.is_active and not finding.lifetime and _share_a_subject(note, old):
            # Past sessions are read newest first, and the later word wins.
            if old.updated > note.updated:
                return False
            note = replace(note, supersedes=old.id)
        return _store(txn, note)


def next_task(runtime: Runtime, session: PendingSession) -> NotesTask | None:
    """Return the request for the session's next part. Raises AfterwordError.

    None if its project captures nothing now, or if nothing is left that is worth a request.
    """
    workspace = workspace_of(runtime, session.project, session.host, session.name)
    with workspace.read_unchecked() as txn:
        if not txn.settings.captures:
            return None
        since = txn.tables.distilled.until(session.number)
        by_doc = pending_messages(txn.tables, session)
        messages = [*by_doc.values()]
        parts = parts_of(messages)
        part = next((each for each in parts if not each.is_trivial), None)
        if part:
            # What follows the last part is rewound or forgotten.
            until = _position_after(part.messages if next(parts, None) else messages, by_doc)
            related = related_memories(txn, part, runtime.embedder())
            return NotesTask(workspace, session, since, until, part, related)
    if messages:
        with runtime.database.write() as tables:
            tables.distilled.record(session.number, Position(messages[-1].time.timestamp()))
    return None


def request_sizes(runtime: Runtime, session: PendingSession) -> list[int]:
    """Estimate the tokens of each request that the session still needs."""
    with workspace_of(runtime, session.project, session.host).read_unchecked() as txn:
        messages = pending_messages(txn.tables, session) if txn.settings.captures else {}
    sizes = (each.tokens for each in parts_of([*messages.values()]) if not each.is_trivial)
    return [estimate_tokens(instructions.NOTES) + x + related_budget(x) for x in sizes]


def pending_messages(tables: Tables, session: PendingSession) -> dict[int, Message]:
    """Return the session's messages that are not distilled yet, by document, in order of time."""
    since = tables.distilled.until(session.number)
    timeline = tables.messages.timeline(session.number)
    docs = [doc for moment, doc in timeline if since.precedes(moment, doc)]
    messages = tables.messages.by_docs(docs)
    return {doc: messages[doc] for doc in docs}


def _position_after(done: Sequence[Message], pending: Mapping[int, Message]) -> Position:
    last = done[-1]
    tied = [doc for doc, each in pending.items() if each.time == last.time]
    doc = next(doc for doc in tied if pending[doc].id == last.id)
    return Position(last.time.timestamp(), None if doc == tied[-1] else doc)


def _draft(txn: WriteTransaction, text: str, source: Message, quote: Quote) -> Memory:
    """Return a note with the date, branch and folder of the message that it quotes."""
    note, metadata = txn.draft(text), metadata_of(source)
    return replace(
        note,
        task=None,
        created=source.time,
        updated=source.time,
        provenance=replace(note.provenance, branch=metadata.branch, folder=metadata.folder),
        evidence=(source.id,),
        quote=quote,
    )


def _store_hand_off(txn: WriteTransaction, text: str, part: SessionPart) -> None:
    """Store the hand-off in place of its branch's earlier one. It is not worth a review."""
    last = part.lines[-1]
    note = replace(
        _draft(txn, text, part.messages[-1], Quote(abridge(last.text, _HAND_OFF_QUOTE_TOKENS))),
        kind=Kind.PROGRESS,
        expires=last.message.time + HAND_OFF_LIFETIME,
    )
    latest = txn.tables.memories.latest(txn.view, Kind.PROGRESS, MAX_HAND_OFFS, distilled=True)
    here = (x for x in latest if x.is_hand_off and x.provenance.branch == note.provenance.branch)
    earlier = next(here, None)
    if not txn.view.strict and not (earlier and earlier.updated > note.updated):
        _store(txn, replace(note, supersedes=earlier.id if earlier else None))


def _store(txn: WriteTransaction, note: Memory) -> bool:
    """Store a note or propose it. One that a write rule refuses does not cost the others."""
    if note.is_expired or writes.duplicate_of(txn, {"text": note.text}):
        return False
    # Each is a change of its own, so that undoing one leaves the others.
    txn = replace(txn, stamp=ChangeStamp(txn.stamp.author))
    with suppress(Refused, InvalidInput), txn.tables.savepoint():
        txn.tables.flags.add(DISTILL, txn.stamp.change)
        writes.store(txn, note, DISTILL)
        return True
    return False


def _share_a_subject(note: Memory, old: Memory) -> bool:
    ours, theirs = (term_set(" ".join((x.text, *x.triggers))) for x in (note, old))
    return total_salience(ours & theirs) >= 1
