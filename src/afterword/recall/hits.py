"""Turns records into hits."""

from collections.abc import Iterable

from afterword.recall.scoring import Candidate
from afterword.records import Hit, Memory, Passage, Record, Scope, State, Trust, local_day
from afterword.store.tables import Tables
from afterword.text.display import title_for
from afterword.text.secrets import redact

REMOTE = "remote:"
"""Begins the `ref` of a result of the remote search."""

CORRECTION_PROPOSED = "correction proposed"


def hits_of(tables: Tables, found: Iterable[Candidate | Record]) -> list[Hit]:
    contested = tables.memories.contested()
    scored = (x if isinstance(x, Candidate) else Candidate(x, {}) for x in found)
    return [_hit(tables, candidate, contested) for candidate in scored]


def _hit(tables: Tables, candidate: Candidate, contested: set[str]) -> Hit:
    record = candidate.record
    # What was stored may hold a secret that only today's rules know.
    text = redact(record.text)
    marks = [] if record.state is State.LIVE else [record.state.value]
    if isinstance(record, Memory):
        title, trust, moment = redact(record.title), record.trust, record.updated
        kind, revision = record.kind.value, record.revision
        marks += ["pinned"] * record.pinned + ["expired"] * record.is_expired
        marks += [CORRECTION_PROPOSED] * (record.id in contested)
    elif isinstance(record, Passage):
        title, trust, moment = redact(record.title), Trust.EXTERNAL, record.time
        kind, revision = "remote" if record.ref.startswith(REMOTE) else "page", ""
    else:
        title, trust, moment = title_for(text), Trust.HISTORY, record.time
        kind, revision = record.role, ""
    return Hit(
        id=record.id,
        short_id=tables.short_id(record.id),
        title=title,
        text=text,
        trust=trust,
        date=local_day(moment),
        ref=record.ref,
        score=round(candidate.score, 4),
        why={lane: round(part, 4) for lane, part in candidate.why.items() if abs(part) >= 0.0005},
        kind=kind,
        scope=Scope.PROJECT if record.project else Scope.PERSONAL,
        marks=tuple(marks),
        revision=revision,
    )
