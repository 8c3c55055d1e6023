"""Turns records into hits."""

from collections.abc import Iterable

from afterword.recall.search import Candidate
from afterword.records import Hit, Memory, Record, Scope, State, Trust, local_day
from afterword.store.tables import Tables
from afterword.text.display import title_for
from afterword.text.secrets import redact

CORRECTION_PROPOSED = "correction proposed"


def hits_of(tables: Tables, found: Iterable[Candidate | Record]) -> list[Hit]:
    contested = tables.memories.contested()
    scored = ((x.record, x.score) if isinstance(x, Candidate) else (x, 0.0) for x in found)
    return [_hit(tables, record, score, contested) for record, score in scored]


def _hit(tables: Tables, record: Record, score: float, contested: set[str]) -> Hit:
    # What was stored may hold a secret that only today's rules know.
    text = redact(record.text)
    marks = [] if record.state is State.LIVE else [record.state.value]
    if isinstance(record, Memory):
        title, trust, moment = redact(record.title), record.trust, record.updated
        kind, revision = record.kind.value, record.revision
        marks += ["pinned"] * record.pinned + ["expired"] * record.is_expired
        marks += [CORRECTION_PROPOSED] * (record.id in contested)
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
        score=round(score, 4),
        kind=kind,
        scope=Scope.PROJECT if record.project else Scope.PERSONAL,
        marks=tuple(marks),
        revision=revision,
    )
