"""Converts ranked records into `Hit`s: redacted, and labelled with trust and state."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from afterword.git.head import TRUNK_BRANCHES
from afterword.git.staleness import DriftCheck
from afterword.recall.distilled_notes import is_standing
from afterword.recall.render import TEAM
from afterword.recall.scoring import ScoredRecord
from afterword.records import (
    Excerpt,
    ExcerptKind,
    Hit,
    Kind,
    Memory,
    Part,
    Passage,
    PublishedMemory,
    Record,
    Scope,
    State,
    TencentDBRecord,
    Trust,
    local_day,
)
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.escaping import quoted
from afterword.text.secrets import redact
from afterword.text.titles import title_for

REMOTE_REF_PREFIX = "remote:"
"""The prefix of the `ref` of a remote search result."""

CORRECTION_PROPOSED = "correction proposed"
IN_CONFLICT = "edited differently on another device"
OUTDATED = "since changed by a teammate"
COMPETING = "changed differently by a teammate"
POSSIBLY_STALE = "possibly stale"
MAX_FILES_CHECKED = 32
# The other ids in its database are unknown, so a short id needs this many digits to be unique.
_TENCENTDB_ID_LENGTH = 12

# Each prompt builds the hits of the pins and rules, and each start those of the instructions.
_redact = lru_cache(maxsize=128)(redact)


def build_hits(
    tables: Tables,
    found: Iterable[ScoredRecord | Record],
    view: Visibility | None = None,
    shown: Mapping[str, str] = {},
) -> list[Hit]:
    """Convert candidates or records into hits, in order.

    With `view`, a memory's anchored files are checked for drift, unless `shown` already has that
    revision of it.
    """
    if not (scored := [x if isinstance(x, ScoredRecord) else ScoredRecord(x, {}) for x in found]):
        return []
    contested, forked = tables.memories.contested(), tables.forks.memory_ids()
    worktree = view.worktree if view else None
    check = DriftCheck(worktree, MAX_FILES_CHECKED)
    branch, folder = (worktree.branch, worktree.folder) if worktree else (None, None)
    hits = []
    for candidate in scored:
        hit, record = _build_hit(tables, candidate, contested), candidate.record
        if worktree:
            hit = replace(hit, marks=(*hit.marks, *_origin_labels(record, branch, folder)))
        if hit.id in forked:
            hit = replace(hit, marks=(*hit.marks, IN_CONFLICT))
        if view and hit.id in (*view.outdated, *view.competing):
            hit = replace(
                hit, marks=(*hit.marks, OUTDATED if hit.id in view.outdated else COMPETING)
            )
        anchors = record.anchors if isinstance(record, PublishedMemory) else ()
        if isinstance(record, Memory) and record.is_active:
            anchors = record.anchors
        if shown.get(hit.id) != hit.revision and any(check.of(anchors)):
            hit = replace(hit, marks=(*hit.marks, POSSIBLY_STALE))
        hits.append(hit)
    return hits


def _origin_labels(record: Record, branch: str | None, folder: str | None) -> Iterator[str]:
    """Yield labels for a record from another branch or package, which may apply only there."""
    if isinstance(record, Excerpt):
        origin = record.branch, record.folder
    elif isinstance(record, Memory) and record.project:
        # A pin, a rule or a standing instruction is meant for every branch.
        is_general = record.pinned or record.kind is Kind.RULE or is_standing(record)
        origin = None if is_general else record.provenance.branch, record.provenance.folder
    else:
        return
    if origin[0] not in (None, branch, *TRUNK_BRANCHES):
        yield f"on branch {quoted(redact(origin[0] or '', is_id=True))}"
    if origin[1] and not f"{folder}/".startswith(f"{origin[1]}/"):
        yield f"in {quoted(redact(origin[1], is_id=True))}"


def _is_remote(record: Record) -> bool:
    return isinstance(record, Passage) and record.ref.startswith(REMOTE_REF_PREFIX)


def _redact_blocklisted(tables: Tables, record: Record) -> Record:
    """Apply the purge blocklist to a record from outside the library, which no purge rewrites."""
    text = tables.blocklist.redact(record.text)
    if text == record.text or not isinstance(record, Passage):
        return record
    return replace(record, text=text, title=title_for(text))


def _build_hit(tables: Tables, candidate: ScoredRecord, contested: set[str]) -> Hit:
    record = candidate.record
    if isinstance(record, TencentDBRecord) or _is_remote(record):
        record = _redact_blocklisted(tables, record)
    # Stored text may contain a secret that only the current rules detect.
    text = _redact(record.text)
    labels = [] if record.state is State.LIVE else [record.state.value]
    parts: tuple[Part, ...] = ()
    if isinstance(record, Memory):
        title, trust, timestamp = _redact(record.title), record.trust, record.updated
        kind, revision = record.kind.value, record.revision
        if record.pinned:
            labels.append("pinned")
        if record.is_expired:
            labels.append("expired")
        if record.id in contested:
            labels.append(CORRECTION_PROPOSED)
    elif isinstance(record, PublishedMemory):
        title, trust, timestamp = _redact(record.title), Trust.EXTERNAL, record.time
        kind, revision = record.kind.value, ""
        labels += [TEAM, CORRECTION_PROPOSED] if record.id in contested else [TEAM]
    elif isinstance(record, Passage):
        title, trust, timestamp = redact(record.title), Trust.EXTERNAL, record.time
        kind, revision = "remote" if _is_remote(record) else "page", ""
    elif isinstance(record, Excerpt):
        parts = tuple(Part(role, _redact(words)) for role, words in record.parts)
        trust = Trust.EXTERNAL if record.kind is ExcerptKind.COMMIT else Trust.HISTORY
        title, timestamp = title_for(parts[0].text), record.time
        kind, revision = record.kind.value, ""
    else:
        title, trust, timestamp = title_for(text), Trust.HISTORY, record.time
        kind, revision = record.role, ""
    short_id = tables.short_id(record.id)
    if isinstance(record, TencentDBRecord):
        kind = f"legacy {record.role or 'fact'}"
        short_id = record.id[: max(len(short_id), _TENCENTDB_ID_LENGTH)]
    return Hit(
        id=record.id,
        short_id=short_id,
        title=title,
        text=text,
        trust=trust,
        date=local_day(timestamp),
        ref=record.ref,
        score=round(candidate.score, 4),
        why={
            component: round(part, 4)
            for component, part in candidate.why.items()
            if abs(part) >= 0.0005
        },
        kind=kind,
        scope=Scope.PROJECT if record.project else Scope.PERSONAL,
        marks=(*labels, *candidate.marks),
        refs=record.refs if isinstance(record, Memory) else (),
        revision=revision,
        parts=parts,
        follows=candidate.follows,
    )
