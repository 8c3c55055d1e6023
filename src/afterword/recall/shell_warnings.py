"""Finds the memories and the person's own words that warn about a shell command, or forbid it.

Both searches are by keyword alone, since they run before every command.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from afterword.recall.excerpts.selection import ExcerptSelector
from afterword.recall.query import Query
from afterword.recall.rank_memories import CorpusSearch
from afterword.recall.scoring import ScoredRecord, normalized_idf
from afterword.recall.sources.portable_selection import is_published_duplicate, team_rules
from afterword.records import Excerpt, Kind, Memory, PublishedMemory, Record, Trust
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.bans import bans_in
from afterword.text.command_words import Words, is_destructive, is_read_only, simple_commands
from afterword.text.discourse import Marker, has_marker
from afterword.text.similarity import term_set
from afterword.text.tokenize import terms

MAX_WARNINGS = 2
MIN_TARGET_IDF = 0.65
"""The normalized IDF at which a term that a command shares with a text names the same thing."""

_POOL = 12
_MAX_TERMS = 24
_MAX_COMMANDS = 8
_MIN_TARGET_CHARACTERS = 3
_TRANSIENT_KINDS = (Kind.PROGRESS, Kind.NEXT)


class CommandSearch:
    """The records that share terms with a shell command."""

    def __init__(
        self, tables: Tables, view: Visibility, excerpts: ExcerptSelector, command: str
    ) -> None:
        self._tables = tables
        self._view = view
        self._excerpts = excerpts
        self._commands = simple_commands(command.lower())
        self._working = [x for x in self._commands if not is_read_only(x)][:_MAX_COMMANDS]
        # A command that only looks can be forbidden too, but its terms come last.
        searched = [*self._working, *self._commands[:_MAX_COMMANDS]]
        words = " ".join(word for each in searched for word in each)
        self._terms = tuple(dict.fromkeys(terms(words)))[:_MAX_TERMS]

    def prohibitions(self) -> list[Record]:
        """Return the confirmed memories, and then the instructions, that forbid this command."""
        confirmed = [x for x in self._memories if x.trust is Trust.CONFIRMED and self._forbids(x)]
        instructions = (
            excerpt
            for doc, excerpt in self._instructions.items()
            if excerpt.prior > 0 and self._forbids(excerpt) and self._excerpts.stands(doc, excerpt)
        )
        return [*confirmed, *instructions]

    def warnings(self) -> list[ScoredRecord]:
        """Return what forbids the command, cautions about it, or is about what it may destroy."""
        candidates: list[Memory | PublishedMemory] = [*self._memories, *self._published()]
        memories = sorted(
            (x for x in candidates if self._forbids(x) or self._cautions(x)),
            key=lambda each: not self._forbids(each),
        )
        found = [ScoredRecord(each, {}) for each in memories[:MAX_WARNINGS]]
        instructions = (
            (doc, excerpt)
            for doc, excerpt in self._instructions.items()
            if self._warns(doc, excerpt)
        )
        return [*found, *self._excerpts.best_of(instructions, [x.text for x in memories])]

    @cached_property
    def _memories(self) -> list[Memory]:
        # A command is searched for twice: for a prohibition to ask about, and then for warnings.
        version = self._terms, self._view, self._tables.memories.version()
        return self._tables.cache.get("memories of a command", version, self._search_memories)

    def _search_memories(self) -> list[Memory]:
        memories = self._tables.memories
        found: list[Record] = [*memories.pins_and_rules(self._view)]
        if self._terms:
            search = CorpusSearch(
                self._tables, "memory", memories.sizes(self._view), Query("", self._terms)
            )
            found += (each.record for each in search.ranked(_POOL))
        distinct = {x.id: x for x in found if isinstance(x, Memory)}
        return [each for each in distinct.values() if each.kind not in _TRANSIENT_KINDS]

    def _published(self) -> list[PublishedMemory]:
        """The team's memories. They warn, but only the person's own words make a host ask."""
        tables, view = self._tables, self._view
        if not (sizes := tables.published.sizes(view)):
            return []
        ranked = CorpusSearch(tables, "passage", sizes, Query("", self._terms)).ranked(_POOL)
        found = (x.record for x in ranked if not is_published_duplicate(tables, view, x.record))
        distinct = {
            x.id: x for x in (*team_rules(tables, view), *found) if isinstance(x, PublishedMemory)
        }
        return [each for each in distinct.values() if each.kind not in _TRANSIENT_KINDS]

    @cached_property
    def _instructions(self) -> dict[int, Excerpt]:
        return self._excerpts.instructions_with(self._terms, _POOL) if self._terms else {}

    def _forbids(self, record: Record) -> bool:
        return any(ban.applies_to(x) for ban in bans_in(record.text) for x in self._commands)

    def _cautions(self, memory: Memory | PublishedMemory) -> bool:
        text = memory.text
        if self._names_command(text):
            return memory.kind is Kind.FAILURE or has_marker(Marker.CAUTION, text)
        targets = self._targets & term_set(text)
        if not (targets and has_marker(Marker.OBJECTION, text)):
            return False
        corpus = self._tables.memories if isinstance(memory, Memory) else self._tables.passages
        size = len(corpus.sizes(self._view))
        frequencies = corpus.index.document_frequencies(targets)
        return any(normalized_idf(x, n, size) >= MIN_TARGET_IDF for x, n in frequencies.items())

    def _warns(self, doc: int, instruction: Excerpt) -> bool:
        text = instruction.text
        if instruction.prior > 0 and (self._forbids(instruction) or self._names_command(text)):
            return True
        if not (targets := self._targets and self._targets & term_set(text)):
            return False
        rare = {x for x, idf in self._excerpts.idf_of(targets).items() if idf >= MIN_TARGET_IDF}
        # Whatever the person said of `old_stories` matters before that is dropped.
        is_meant = instruction.prior > 0 or has_marker(Marker.OBJECTION, text)
        return bool(rare if is_meant else rare & self._identifiers)

    def _names_command(self, text: str) -> bool:
        """Whether the text has a command's program and first argument, as in "rails test"."""
        lowered = text.lower()
        return any(
            phrase in lowered
            and re.search(rf"(?<![a-z0-9-]){re.escape(phrase)}(?![a-z0-9:-])", lowered)
            for phrase in self._openings
        )

    @cached_property
    def _openings(self) -> list[str]:
        return [*filter(None, map(_opening, self._working))]

    @cached_property
    def _targets(self) -> set[str]:
        """The terms of what the command may destroy."""
        found = terms(" ".join(_destructive_arguments(self._working)))
        return {x for x in found if len(x) >= _MIN_TARGET_CHARACTERS}

    @cached_property
    def _identifiers(self) -> set[str]:
        """Those of them that stand for a whole name of several parts."""
        arguments = " ".join(_destructive_arguments(self._working))
        names = re.findall(r"(?<![\w-])[a-z0-9]+(?:[_/-][a-z0-9]+)+", arguments)
        return {term for name in names for term in terms(name)[-1:]}


def _opening(words: Words) -> str:
    """Return what identifies a command: a script's path, or a program and its subcommand."""
    program = words[0].removeprefix("./")
    if len(words) == 1 or not re.fullmatch(r"[a-z][\w:-]*", words[1]):
        return program if re.search(r"[/.]", program) else ""
    count = 3 if words[1] in ("run", "exec", "-m") else 2
    return " ".join([program.rpartition("/")[2], *words[1:count]])


def _destructive_arguments(commands: Sequence[Words]) -> Iterator[str]:
    return (word for each in commands if is_destructive(each) for word in each[1:])
