"""Selects the unconfirmed notes, fixes and instructions that look worth sharing with a team."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from afterword.errors import Refused
from afterword.memory import excerpt_verdicts, review
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.projects.portable import writer
from afterword.recall.excerpts.selection import ExcerptSelector
from afterword.recall.sources import portable
from afterword.records import Excerpt, ExcerptKind, Kind, Memory, Role, State, Trust, record_time
from afterword.text.escaping import labelled_text
from afterword.text.personal_details import is_personal
from afterword.text.portable_format import PublishedContent
from afterword.text.similarity import canonical
from afterword.text.titles import title_for

_MAX_FIXES = 200
_TRANSIENT_KINDS = (Kind.PROGRESS, Kind.NEXT)


@dataclass(frozen=True)
class Offer:
    """A record that is confirmed and published if the person picks it."""

    id: str
    short_id: str
    origin: str
    """`note`, `fix` or `instruction`."""
    kind: Kind
    """The kind that it is published as. A rule is injected in every teammate's session."""
    title: str
    text: str
    labels: tuple[str, ...]
    """Its tags, triggers and anchors, as they would be published."""
    date: datetime
    revision: str
    """For `as_shown`, since an agent can reword its note."""


def offers(txn: ReadTransaction, root: Path) -> list[Offer]:
    """Return what the folder does not have yet: instructions, notes and fixes, newest first."""
    # Also a text that was corrected or revoked there.
    revisions = (x for each in portable.lineages(root).values() for x in each.revisions.values())
    known = {canonical(x.content.text) for x in revisions if x.content}
    found = []
    for record in _shareable(txn):
        content = _content(record)
        if (key := canonical(content.text)) not in known:
            known.add(key)
            origin, revision = (
                ("note", record.revision) if isinstance(record, Memory) else (record.kind.value, "")
            )
            fields = Kind(content.kind), content.title, content.text, content.tags, content.date
            found.append(Offer(record.id, txn.short_id(record), origin, *fields, revision))
    return found


def confirm(txn: WriteTransaction, picks: Sequence[str]) -> None:
    """Confirm the picked records. Raises Refused for one that would not be offered."""
    offered = {each.id for each in _shareable(txn)}
    for record in {x.id: x for x in map(txn.find_any, picks)}.values():
        if isinstance(record, Memory) and writer.is_publishable(record):
            continue
        if record.id not in offered:
            raise Refused(
                f"Nothing was published, because {txn.short_id(record)} is not on offer. "
                "`afterword portable publish FOLDER --list` shows what is."
            )
        if isinstance(record, Excerpt):
            excerpt_verdicts.approve(txn, record)
        else:
            review.approve(txn, record.id)


def _shareable(txn: ReadTransaction) -> Iterator[Memory | Excerpt]:
    if txn.view.project is None:
        return
    # `strict` hides these from agents, and here the person reviews them.
    view = replace(txn.view, strict=False)
    selector = ExcerptSelector(txn.tables, view, {}, lambda: None)
    notes = filter(_is_lasting_note, txn.tables.memories.live(view))
    docs = sorted(txn.tables.excerpts.of_kinds(view, [ExcerptKind.FIX]))[-_MAX_FIXES:]
    fixes = (
        fix
        for doc, fix in txn.tables.excerpts.unexpired(view, docs).items()
        if fix.texts(Role.WORKED) and selector.stands(doc, fix)
    )
    groups: tuple[Iterator[Memory | Excerpt], ...] = (selector.lasting_instructions(), notes, fixes)
    for group in groups:
        for record in sorted(group, key=record_time, reverse=True):
            content = _content(record)
            texts = "\n".join([content.title, content.text, *content.tags])
            if not (record.expires or is_personal(texts) or writer.secret_in(txn.tables, content)):
                yield record


def _is_lasting_note(memory: Memory) -> bool:
    is_note = memory.trust is Trust.AGENT and memory.state is State.LIVE and bool(memory.project)
    # A preference is one person's, unless they typed it as an instruction for this project.
    is_own_taste = memory.kind is Kind.PREFERENCE and (
        not (memory.quote and memory.quote.is_typed) or is_personal(memory.quoted_text)
    )
    return is_note and not (memory.task or memory.kind in _TRANSIENT_KINDS or is_own_taste)


def _content(record: Memory | Excerpt) -> PublishedContent:
    if isinstance(record, Memory):
        return writer.content_of(record)
    text, kind = labelled_text(record), excerpt_verdicts.KINDS[record.kind]
    return PublishedContent(title_for(text), text, kind, (), record.time, record.expires)
