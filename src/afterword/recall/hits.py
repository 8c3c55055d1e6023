"""Turns records into hits."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from afterword.recall.scoring import Candidate
from afterword.records import (
    Hit,
    LegacyRecord,
    Memory,
    Passage,
    Record,
    Scope,
    State,
    Trust,
    local_day,
)
from afterword.store.tables import Tables
from afterword.store.view import View
from afterword.store.worktree import DriftCheck
from afterword.text.display import title_for
from afterword.text.secrets import redact

REMOTE = "remote:"
"""Begins the `ref` of a result of the remote search."""

CORRECTION_PROPOSED = "correction proposed"
IN_CONFLICT = "edited differently on another device"
POSSIBLY_STALE = "possibly stale"
MOST_FILES_CHECKED = 32
# The other ids of its file are not known, so this many digits have to set it apart.
_LEGACY_ID_LENGTH = 12


def hits_of(
    tables: Tables,
    found: Iterable[Candidate | Record],
    view: View | None = None,
    shown: Mapping[str, str] = {},
) -> list[Hit]:
    """With `view`, their files are checked, unless `shown` has that revision of them already."""
    contested, forked = tables.memories.contested(), tables.memories.forked()
    scored = (x if isinstance(x, Candidate) else Candidate(x, {}) for x in found)
    check = DriftCheck(view.worktree if view else None, MOST_FILES_CHECKED)
    hits = []
    for candidate in scored:
        hit, record = _hit(tables, candidate, contested), candidate.record
        if hit.id in forked:
            hit = replace(hit, marks=(*hit.marks, IN_CONFLICT))
        anchors = record.anchors if isinstance(record, Memory) and record.is_active else ()
        if shown.get(hit.id) != hit.revision and any(check.of(anchors)):
            hit = replace(hit, marks=(*hit.marks, POSSIBLY_STALE))
        hits.append(hit)
    return hits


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
    short_id = tables.short_id(record.id)
    if isinstance(record, LegacyRecord):
        kind = f"legacy {record.role or 'fact'}"
        short_id = record.id[: max(len(short_id), _LEGACY_ID_LENGTH)]
    return Hit(
        id=record.id,
        short_id=short_id,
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
        refs=record.refs if isinstance(record, Memory) else (),
        revision=revision,
    )
