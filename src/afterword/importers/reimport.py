"""Finds the memory that an entry of a Markdown file became before, so that an edit updates it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from afterword.errors import InvalidInput, Refused
from afterword.importers.items import Found
from afterword.importers.native import fields
from afterword.memory.permissions import NeedsApproval
from afterword.memory.supersede import title_after
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Memory, Trust, now
from afterword.text.display import title_for, well_formed
from afterword.text.similarity import canonical, overlap, term_set

_IMPORT = "import"
_FROM_FILE = "imported from"
_LEAST_OVERLAP = 0.4
# An earlier release, or another device, left only the file's name, which other files may share.
_LEAST_OVERLAP_BY_NAME = 0.6
_MOST_PAIRS = 250_000


@dataclass(frozen=True)
class Earlier:
    memory: Memory
    """As it is now."""
    imported: Memory
    """As its file last had it."""
    is_traced: bool
    """Whether it is known to be from this very file."""


@dataclass
class Reimport:
    """For one batch, which has each of its files whole."""

    _files: dict[str, Path] = field(default_factory=dict)
    _matches: dict[tuple[Path | None, str], Earlier] = field(default_factory=dict)

    def read(self, txn: WriteTransaction, batch: Sequence[Found]) -> None:
        self._files, self._matches = {x.place: x.file for x in batch if x.file}, {}
        by_file: dict[Path, list[Found]] = defaultdict(list)
        for found in batch:
            if found.file:
                by_file[found.file].append(found)
        refs = {file: well_formed(str(found[0].row["ref"])) for file, found in by_file.items()}
        by_ref: dict[str | None, list[Memory]] = defaultdict(list)
        for memory in txn.tables.memories.with_refs(txn.whole_project, {*refs.values()}):
            by_ref[memory.ref].append(memory)
        for file, some in by_file.items():
            if earlier := [*_earlier(txn, file, by_ref[refs[file]])]:
                for text, match in _matched([*_entries(txn, some)], earlier):
                    self._matches[file, text] = match

    def earlier(self, place: str, entry: Memory) -> Earlier | None:
        return self._matches.get((self._files.get(place), canonical(entry.text)))

    def trace(self, txn: WriteTransaction, place: str, memory_id: str) -> None:
        if file := self._files.get(place):
            txn.tables.marks.add(_FROM_FILE, memory_id)
            txn.tables.marks.add(_FROM_FILE, memory_id, str(file))


def is_edited(earlier: Earlier, entry: Memory) -> bool:
    return canonical(entry.text) not in map(canonical, (earlier.imported.text, earlier.memory.text))


def update(txn: WriteTransaction, earlier: Earlier, entry: Memory) -> bool:
    """Give it the entry's words, and keep all else. False if that has to wait for review."""
    memory, imported = earlier.memory, earlier.imported
    has_new_heading = entry.title not in (imported.title, title_for(entry.text))
    title = entry.title if has_new_heading else title_after(memory, entry.text)
    # A date in the front matter often stays as it was.
    updated = entry.updated if entry.updated > memory.updated else now()
    wanted = replace(memory, text=entry.text, title=title, updated=updated)
    is_reviewed = memory.trust is Trust.CONFIRMED and entry.trust is not Trust.CONFIRMED
    if memory.text == imported.text and not is_reviewed:
        with suppress(NeedsApproval), txn.tables.savepoint():
            txn.save(wanted, _IMPORT)
            return True
    txn.propose_change("update", wanted, "its file was edited", ("title", "text"))
    return False


def _earlier(txn: WriteTransaction, file: Path, namesakes: Iterable[Memory]) -> Iterator[Earlier]:
    tables = txn.tables
    for memory in namesakes:
        is_traced = tables.marks.has(_FROM_FILE, memory.id, str(file))
        if is_traced or not tables.marks.has(_FROM_FILE, memory.id):
            standing = tables.log.standing_entries(memory.id)
            latest = next((each.n for each in standing if each.action == _IMPORT), None)
            if latest and (imported := tables.memories.before(memory, latest + 1)):
                yield Earlier(memory, imported, is_traced)


def _entries(txn: WriteTransaction, batch: Iterable[Found]) -> Iterator[Memory]:
    for found in batch:
        # The import itself reports it.
        with suppress(InvalidInput, Refused):
            yield fields.memory(txn, fields.lowered(found.row))[0]


def _matched(entries: list[Memory], earlier: list[Earlier]) -> Iterator[tuple[str, Earlier]]:
    """Each entry's text with its memory: the one of the same text, or else the most alike."""
    fresh = {canonical(each.text): each for each in entries}
    scopes = {each.project is None for each in entries}
    gone = []
    for each in sorted(earlier, key=lambda x: not x.memory.is_active):
        if (each.imported.project is None) not in scopes:
            continue
        texts = map(canonical, (each.imported.text, each.memory.text))
        if text := next((x for x in texts if x in fresh), None):
            del fresh[text]
            yield text, each
        elif each.memory.is_active:
            gone.append(each)
    if len(fresh) * len(gone) > _MOST_PAIRS:
        return
    headings = Counter(x.title for x in (*entries, *(each.imported for each in earlier)))
    pairs = sorted(
        (
            (_likeness(entry, old, is_section=headings[entry.title] == 2), text, number)
            for text, entry in fresh.items()
            for number, old in enumerate(gone)
        ),
        reverse=True,
    )
    taken: set[str | int] = set()
    for likeness, text, number in pairs:
        if likeness and taken.isdisjoint((text, number)):
            taken |= {text, number}
            yield text, gone[number]


def _likeness(entry: Memory, old: Earlier, *, is_section: bool) -> float:
    """Zero if they are not one entry. `is_section` if its heading has no other, now or before."""
    shared = overlap(term_set(entry.text), term_set(old.imported.text))
    if old.is_traced and is_section and entry.title == old.imported.title:
        return 1 + shared
    return shared if shared >= (_LEAST_OVERLAP if old.is_traced else _LEAST_OVERLAP_BY_NAME) else 0
