"""Matches Markdown entries to the memories of an earlier import, so that edits update them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from afterword.errors import InvalidInput, Refused
from afterword.importers.items import ParsedRow
from afterword.importers.native import fields
from afterword.memory.permissions import NeedsApproval
from afterword.memory.supersede import title_after_edit
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Memory, Trust, now
from afterword.text.escaping import replace_invalid_characters
from afterword.text.similarity import canonical, dice_similarity, term_set
from afterword.text.titles import title_for

_IMPORT = "import"
_FROM_FILE_FLAG = "imported from"
_MIN_OVERLAP = 0.4
# An older release or another device recorded only the file's name, which may not be unique.
_MIN_OVERLAP_BY_NAME = 0.6
_MAX_PAIRS = 250_000


@dataclass(frozen=True)
class PreviousImport:
    """A memory that an earlier import created."""

    memory: Memory
    """Its current revision."""
    imported: Memory
    """Its revision as last imported."""
    is_same_file: bool
    """Whether it is recorded as coming from this path, not just from a file of the same name."""


@dataclass
class ReimportMatcher:
    """The matches for one batch. A batch contains all the entries of each of its files."""

    _files: dict[str, Path] = field(default_factory=dict)
    _matches: dict[tuple[Path | None, str], PreviousImport] = field(default_factory=dict)

    def match_batch(self, txn: WriteTransaction, batch: Sequence[ParsedRow]) -> None:
        """Compute the matches for a batch, replacing those of the previous one."""
        self._files, self._matches = {x.position: x.file for x in batch if x.file}, {}
        by_file: dict[Path, list[ParsedRow]] = defaultdict(list)
        for parsed in batch:
            if parsed.file:
                by_file[parsed.file].append(parsed)
        refs = {
            file: replace_invalid_characters(str(parsed[0].row["ref"]))
            for file, parsed in by_file.items()
        }
        by_ref: dict[str | None, list[Memory]] = defaultdict(list)
        for memory in txn.tables.memories.with_refs(txn.whole_project, {*refs.values()}):
            by_ref[memory.ref].append(memory)
        for file, file_items in by_file.items():
            if earlier := [*_find_earlier(txn, file, by_ref[refs[file]])]:
                for text, match in _match_entries([*_parse_entries(txn, file_items)], earlier):
                    self._matches[file, text] = match

    def match_for(self, position: str, entry: Memory) -> PreviousImport | None:
        """Return the previously imported memory that matches this entry, if any."""
        return self._matches.get((self._files.get(position), canonical(entry.text)))

    def record_file(self, txn: WriteTransaction, position: str, memory_id: str) -> None:
        """Record which file the memory came from."""
        if file := self._files.get(position):
            txn.tables.flags.add(_FROM_FILE_FLAG, memory_id)
            txn.tables.flags.add(_FROM_FILE_FLAG, memory_id, str(file))


def is_edited(earlier: PreviousImport, entry: Memory) -> bool:
    """Whether the entry's text differs from both the last imported and the current text."""
    return canonical(entry.text) not in map(canonical, (earlier.imported.text, earlier.memory.text))


def update(txn: WriteTransaction, earlier: PreviousImport, entry: Memory) -> bool:
    """Update the memory's text and title from the entry. Returns False if that needs review."""
    memory, imported = earlier.memory, earlier.imported
    has_new_heading = entry.title not in (imported.title, title_for(entry.text))
    title = entry.title if has_new_heading else title_after_edit(memory, entry.text)
    # An edit often leaves the date in the front matter unchanged.
    updated = entry.updated if entry.updated > memory.updated else now()
    edited = replace(memory, text=entry.text, title=title, updated=updated)
    is_reviewed = memory.trust is Trust.CONFIRMED and entry.trust is not Trust.CONFIRMED
    if memory.text == imported.text and not is_reviewed:
        with suppress(NeedsApproval), txn.tables.savepoint():
            txn.save(edited, _IMPORT)
            return True
    txn.propose_change("update", edited, "its file was edited", ("title", "text"))
    return False


def _find_earlier(
    txn: WriteTransaction, file: Path, candidates: Iterable[Memory]
) -> Iterator[PreviousImport]:
    tables = txn.tables
    for memory in candidates:
        is_same_file = tables.flags.has(_FROM_FILE_FLAG, memory.id, str(file))
        if is_same_file or not tables.flags.has(_FROM_FILE_FLAG, memory.id):
            log_entries = tables.revision_log.undoable_entries(memory.id)
            latest = next((each.n for each in log_entries if each.action == _IMPORT), None)
            if latest and (imported := tables.memories.before(memory, latest + 1)):
                yield PreviousImport(memory, imported, is_same_file)


def _parse_entries(txn: WriteTransaction, batch: Iterable[ParsedRow]) -> Iterator[Memory]:
    for item in batch:
        # Invalid entries are reported when they are written.
        with suppress(InvalidInput, Refused):
            yield fields.parse_memory(txn, fields.normalize_keys(item.row))[0]


def _match_entries(
    entries: list[Memory], earlier: list[PreviousImport]
) -> Iterator[tuple[str, PreviousImport]]:
    """Pair each entry's canonical text with its memory: by equal text, or else by similarity."""
    unmatched = {canonical(each.text): each for each in entries}
    scopes = {each.project is None for each in entries}
    orphans = []
    for each in sorted(earlier, key=lambda x: not x.memory.is_active):
        if (each.imported.project is None) not in scopes:
            continue
        texts = map(canonical, (each.imported.text, each.memory.text))
        if text := next((x for x in texts if x in unmatched), None):
            del unmatched[text]
            yield text, each
        elif each.memory.is_active:
            orphans.append(each)
    if len(unmatched) * len(orphans) > _MAX_PAIRS:
        return
    headings = Counter(x.title for x in (*entries, *(each.imported for each in earlier)))
    pairs = sorted(
        (
            (_similarity(entry, old, is_section=headings[entry.title] == 2), text, number)
            for text, entry in unmatched.items()
            for number, old in enumerate(orphans)
        ),
        reverse=True,
    )
    taken: set[str | int] = set()
    for score, text, number in pairs:
        if score and taken.isdisjoint((text, number)):
            taken |= {text, number}
            yield text, orphans[number]


def _similarity(entry: Memory, old: PreviousImport, *, is_section: bool) -> float:
    """Score a pair, or return 0 if they are different entries.

    `is_section` means that no other entry has this heading, now or at the earlier import.
    """
    shared = dice_similarity(term_set(entry.text), term_set(old.imported.text))
    if old.is_same_file and is_section and entry.title == old.imported.title:
        return 1 + shared
    return shared if shared >= (_MIN_OVERLAP if old.is_same_file else _MIN_OVERLAP_BY_NAME) else 0
