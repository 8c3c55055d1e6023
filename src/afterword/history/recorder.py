"""Takes one session's turns into history. Live capture and harvest both go through here."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import IO, Literal, NamedTuple

from afterword.errors import LibraryBusy, Refused
from afterword.history import logs, raw_evidence
from afterword.history.candidates import speaks_for_person, update_queue
from afterword.history.capture_off_messages import action_switches_of, mark_of, switches_of, was_off
from afterword.history.corrections import Corrections
from afterword.history.log_matching import Match, Matcher, as_message, identity_of
from afterword.history.metadata import Describer
from afterword.history.turn import Exchange
from afterword.memory import privacy
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Author, Caller, Gap, Message, MessageMetadata, State, now
from afterword.runtime import Runtime, Workspace
from afterword.settings import WITH_ACTIONS, Settings
from afterword.store.history import exclusions
from afterword.store.history.messages import Cut, within_limit
from afterword.store.history.metadata import cleaned, merged
from afterword.store.projects.detection import ProjectLocation
from afterword.store.purge.blocklist import PurgedFacts
from afterword.store.tables import Tables
from afterword.text.display import well_formed
from afterword.text.secrets import redact
from afterword.text.statements import Finding, find_statements
from afterword.text.value_matcher import Screen

NO_RAW_COPY = "no raw copy"
UNREAD_REST = ("unsupported format", "read failure")
"""The gaps at which the reading of a log stops."""
_KNOWN = "already in the library"
_PURGED = "purged earlier"


class Miss(NamedTuple):
    """A log, or a line of one, that did not reach history as it is."""

    outcome: Literal["skipped", "failed", "gap"]
    reason: str
    source: str
    line: int | None = None

    @classmethod
    def of_gap(cls, gap: Gap, source: str, line: int | None = None) -> "Miss":
        outcome: Literal["failed", "gap"] = "failed" if gap.reason in UNREAD_REST else "gap"
        return cls(outcome, f"{gap.reason}: {gap.detail}", source, line or gap.line)


Listener = Callable[[Miss], None]


@dataclass
class Tally:
    messages: int = 0
    known: int = 0
    left_out: int = 0
    """Messages of private turns, and those from when capture was off or from before a cutoff."""
    candidates: int = 0
    gaps: int = 0


class _Turn(NamedTuple):
    exchange: Exchange
    matches: dict[int, Match]
    """Of the messages that may be kept, by their place in the exchange."""
    has_actions: bool
    follows_gap: bool
    private_words: frozenset[str]


class _Fresh(NamedTuple):
    match: Match
    metadata: MessageMetadata
    text: str
    """Redacted, but not yet cut."""
    cut: Cut
    findings: Sequence[Finding]


def gap_of(gap: logs.Gap) -> Gap:
    return Gap(reason=gap.reason, detail=gap.detail, line=gap.line, time=now())


def cut_gap(message: Message) -> Gap:
    return Gap(
        reason="cut message",
        detail=f"message {message.id[:12]} was cut at 1 MiB",
        time=now(),
        project=message.project,
        session=message.session,
    )


@dataclass
class Recorder:
    runtime: Runtime
    header: logs.Header
    place: ProjectLocation
    tally: Tally = field(default_factory=Tally)
    since: float = 0.0
    uncaptured: Collection[bytes] = ()
    source: str | None = None
    listener: Listener | None = None
    plugin_since: float = math.inf
    """From then on, what was said without the Harness's plugin stays out."""
    is_whole: bool = True
    """False once anything was left out or found purged, which rules out a verbatim copy."""
    is_purged: bool = False
    """Whether all so far is from before a purge of the session. Then even its gaps stay out."""
    related: set[str] = field(default_factory=set)
    open_gaps: set[str] = field(default_factory=set)
    capture: str = ""
    """The setting, as of the latest batch."""
    follows_gap: bool = False
    """Whether the latest turn so far was left out."""
    _latest: float = 0.0
    _private: privacy.Words = field(default_factory=dict)
    _ids: list[str] = field(default_factory=list)
    """Of all messages so far, for a rewind that reaches into an earlier batch."""

    @property
    def workspace(self) -> Workspace:
        caller = Caller(Author.AGENT, self.header.host, well_formed(self.header.session))
        return Workspace(self.runtime, Path(self.header.cwd or ""), caller, self.place)

    def record(self, exchanges: Sequence[Exchange], gaps: Sequence[logs.Gap]) -> list[Message]:
        """Returns the new messages. Raises Refused if memory is not on in the project."""
        with self.workspace.read_unchecked() as read_txn:
            describer = Describer(self.header, read_txn.tables.screens.current())
            matcher = Matcher(read_txn.tables, self.header, read_txn.view.project, describer)
            is_partial = any(gap.reason in UNREAD_REST for gap in gaps)
            turns = self._turns(read_txn, matcher, exchanges, is_partial)
            settings, corrections = read_txn.settings, matcher.corrections
            screened = read_txn.tables.screens.version()
        self.capture = settings.capture
        self.is_whole &= not matcher.has_private_parts
        if self.is_purged:
            return []
        # The slow work comes before the lock is taken.
        fresh: dict[str, _Fresh] = {}
        for match, metadata in self._described(turns, describer, settings):
            if match.stored is None:
                fresh.setdefault(match.id, self._prepared(match, metadata, describer))
            elif merged(match.stored.metadata, metadata) != match.stored.metadata:
                corrections.metadata[match.id] = metadata
        if not (fresh or gaps or corrections):
            return []
        with self.workspace.write(adds=True) as write_txn:
            for gap in gaps:
                self._note(write_txn, gap_of(gap))
            privacy.add_words(write_txn.tables, well_formed(self.header.session), self._private)
            screens = write_txn.tables.screens
            # A value may have been purged since the texts were prepared.
            late = Screen() if screens.version() == screened else screens.current()
            wanted = _screened(fresh.values(), late, screens.facts_of(write_txn.view.project))
            added = self._store(write_txn, wanted, corrections)
        if corrections.private:
            # A host cannot wait for the library to be rewritten.
            with suppress(LibraryBusy):
                self.runtime.database.erase_leftovers(rewrite=self.runtime.patient)
        self.tally.messages += len(added)
        return added

    def rewind(self, count: int) -> None:
        """Mark the latest `count` messages that `record` was given."""
        with self.runtime.database.read() as tables:
            stored = tables.messages.stored(self._ids[-count:] if count else ())
        corrections = Corrections()
        for message_id, (_, _, metadata) in stored.items():
            if metadata and not metadata.is_rewound:
                corrections.metadata[message_id] = replace(metadata, is_rewound=True)
        if corrections:
            with self.workspace.write(adds=True) as txn:
                corrections.apply(txn)

    def keep_raw(self, name: str, stream: IO[bytes], size: int) -> None:
        """Keep a verbatim copy, or record why not."""
        if self.is_purged:
            return
        related = {*self.related, self.header.parent or ""} - {self.header.session, ""}
        with self.runtime.database.read() as tables:
            is_barred = tables.sessions.are_copies_barred([self.header.session, *related])
        try:
            if not self.is_whole or (self.source and is_barred):
                raise Refused(
                    "It holds turns that are private, purged, or were not to be captured."
                )
            raw_evidence.keep(self.workspace, well_formed(name), stream, size, related)
        except Refused as reason:
            with self.workspace.write(adds=True) as txn:
                gap = Gap(reason=NO_RAW_COPY, detail=str(reason), time=now())
                self._note(txn, gap)

    def _turns(
        self,
        txn: ReadTransaction,
        matcher: Matcher,
        exchanges: Sequence[Exchange],
        is_partial: bool,
    ) -> list[_Turn]:
        # Not the project that it was linked to, which has off periods and purges of its own.
        tables, project = txn.tables, txn.tables.resolver.own_project(self.place)
        timeline, days = tables.switches.timeline(project), txn.settings.history_days
        cleared = tables.sessions.cleared_at(filter(None, [project]), self.header.session)
        oldest = (tables.clock.confirmed() - timedelta(days=days)).timestamp() if days else 0
        cutoff = max(self.since, cleared, oldest)
        times = {said.time.timestamp() for exchange in exchanges for said in exchange.said}
        excluded = exclusions.among(tables, self.header.session, times) if self.source else set()
        self._latest = max([self._latest, *times])
        self.is_purged = bool(self.source and cleared and self._latest <= cleared)
        if is_partial and (cutoff or "off" in timeline.modes):
            # Nothing shows when the unread part was said.
            self.is_whole = False
        switches = switches_of(self.uncaptured, self.header.session)
        action_switches = action_switches_of(self.uncaptured, self.header.session)
        self._note_private_words(tables, exchanges)
        turns = []
        for exchange, matches in zip(exchanges, matcher.match(exchanges), strict=True):
            self._ids += ("" if x.is_repeat else x.id for x in matches)
            modes = {timeline.at(said.time) for said in exchange.said} if self.source else set()
            exchange.is_left_out |= "off" in modes or any(
                (self.uncaptured and mark_of(said) in self.uncaptured)
                or was_off(switches, said.time)
                or (said.lacks_plugin and said.time.timestamp() > self.plugin_since)
                for said in exchange.said
            )
            kept = {}
            for place, match in enumerate(matches):
                if match.stored is None and match.said.time.timestamp() in excluded:
                    match = match._replace(barred_by=State.PURGED)
                if self._is_kept(exchange, match, cutoff, cleared):
                    if not match.is_repeat:
                        kept[place] = match
                    elif place == 0:
                        # Its turn begins with the next message.
                        calls = exchange.calls
                        calls[-1] = calls.get(-1, []) + calls.pop(0, [])
            has_actions = {*modes, txn.settings.capture} <= WITH_ACTIONS and not any(
                was_off(action_switches, said.time) for said in exchange.said
            )
            private = self._private_by(exchange)
            matcher.erase_holders(kept.values(), private)
            turns.append(_Turn(exchange, kept, has_actions, self.follows_gap, private))
            if exchange.said:
                self.follows_gap = exchange.is_left_out
        return turns

    def _note_private_words(self, tables: Tables, exchanges: Sequence[Exchange]) -> None:
        # A fork's model has seen what its parent was told.
        for session in filter(None, [self.header.parent, self.header.session]):
            known = privacy.words_of(tables, well_formed(session))
            self._private = privacy.earliest(self._private, known)
        for exchange in exchanges:
            for said in (x for x in exchange.said if x.private_words):
                words = dict.fromkeys(said.private_words, exchange.said[0].time.timestamp())
                self._private = privacy.earliest(self._private, words)
        self.is_whole &= not self._private

    def _private_by(self, exchange: Exchange) -> frozenset[str]:
        """The words that are private in this turn. An earlier one had them openly."""
        if not (self._private and exchange.said):
            return frozenset()
        end = exchange.said[-1].time.timestamp()
        return frozenset(word for word, since in self._private.items() if since <= end)

    def _is_kept(self, exchange: Exchange, match: Match, cutoff: float, cleared: float) -> bool:
        said = match.said
        if exchange.is_left_out or said.time.timestamp() <= cutoff:
            self.tally.left_out += 1
            self.is_whole = False
            self._skip(said, _why_left_out(exchange, said, cleared))
            return False
        if state := match.stored.state if match.stored else match.barred_by:
            self._pass_known(said, state)
            self.is_whole &= state is not State.PURGED
        if match.stored:
            self.related.add(match.stored.session)
        return match.barred_by is None

    def _described(
        self, turns: Sequence[_Turn], describer: Describer, settings: Settings
    ) -> Iterator[tuple[Match, MessageMetadata]]:
        for exchange, matches, has_actions, follows_gap, private_words in turns:
            describer.hide(private_words)
            calls = exchange.calls if has_actions else {}
            for number, (place, match) in enumerate(matches.items()):
                stored = match.stored
                if stored and stored.state is State.PURGED:
                    continue
                own = calls.get(place, []) if number else calls.get(-1, []) + calls.get(place, [])
                opens_turn = number == 0 and not exchange.is_continued
                metadata = describer.metadata(match.said, own, opens_turn=opens_turn)
                if opens_turn and follows_gap:
                    metadata = replace(metadata, follows_gap=True)
                if settings.interactive:
                    metadata = replace(metadata, is_scripted=False)
                elif self.source and stored and stored.metadata:
                    # The host's own process knew more: its settings, and what kind of run it was.
                    metadata = replace(metadata, is_scripted=stored.metadata.is_scripted)
                yield match, metadata

    def _prepared(self, match: Match, metadata: MessageMetadata, describer: Describer) -> _Fresh:
        role, text = match.said.role, describer.clean(match.said.text)
        findings = find_statements(text) if speaks_for_person(role, metadata) else []
        return _Fresh(match, metadata, text, Cut.of(within_limit(text)), findings)

    def _store(
        self, txn: WriteTransaction, fresh: Sequence[_Fresh], corrections: Corrections
    ) -> list[Message]:
        tables, project = txn.tables, txn.view.project
        assert project and txn.caller.session
        # Before any is added, since a log without times can say the same thing twice.
        is_known = self.source and tables.sessions.number(project, txn.caller.session)
        if fresh and fresh[0].match.id != self._id_in(txn, fresh[0].match):
            # The library, and so the key of its ids, was created after they were looked for.
            ids = {each.match.id: self._id_in(txn, each.match) for each in fresh}
            self._ids = [ids.get(each, each) for each in self._ids]
            fresh = [x._replace(match=x.match._replace(id=ids[x.match.id])) for x in fresh]
        wanted: list[tuple[Message, _Fresh]] = []
        for each in fresh:
            said = each.match.said
            text = within_limit(each.text)
            message = as_message(said, self.header, project, text, each.match.id, each.metadata)
            twin_id, twin = tables.sessions.find_twin(message) if is_known else (None, None)
            if twin_id and twin:
                self._pass_known(said, twin)
                self.is_whole &= twin is not State.PURGED
                corrections.metadata[twin_id] = each.metadata
            else:
                wanted.append((message, each))
            if said.role == "user":
                tables.uses.link(message, said.text)
        corrections.apply(txn)
        new = tables.messages.add_all((message, each.cut) for message, each in wanted)
        added = [(message, each) for message, each in wanted if message.id in new]
        for message, each in added:
            if message.text != each.text:
                self._note(txn, cut_gap(message), each.match.said.line)
        self.tally.candidates += update_queue(txn, [(x, each.findings) for x, each in added])
        return [message for message, _ in added]

    def _id_in(self, txn: WriteTransaction, match: Match) -> str:
        return txn.tables.identity.digest(*identity_of(self.header.host, match.said))

    def _pass_known(self, said: logs.Said, state: State) -> None:
        self.tally.known += 1
        self._skip(said, _PURGED if state is State.PURGED else _KNOWN)

    def _skip(self, said: logs.Said, reason: str) -> None:
        if self.listener and self.source:
            self.listener(Miss("skipped", reason, self.source, said.line))

    def _note(self, txn: WriteTransaction, gap: Gap, line: int | None = None) -> None:
        project, session = txn.view.project, txn.caller.session
        detail = redact(txn.tables.screens.redact(gap.detail))
        gap = replace(gap, detail=detail, project=project, session=session)
        gap_id, is_new = txn.tables.exhibits.add_gap(replace(gap, source=self.source))
        self.open_gaps.add(gap_id)
        self.tally.gaps += is_new
        if self.listener and self.source:
            self.listener(Miss.of_gap(gap, self.source, line))


def _screened(fresh: Iterable[_Fresh], screen: Screen, facts: PurgedFacts) -> list[_Fresh]:
    return [_without(_without(x, screen), facts.at(x.match.said.time.timestamp())) for x in fresh]


def _without(fresh: _Fresh, screen: Screen) -> _Fresh:
    if not screen:
        return fresh
    fresh = fresh._replace(metadata=cleaned(fresh.metadata, screen.redact) or fresh.metadata)
    if (text := screen.redact(fresh.text)) == fresh.text:
        return fresh
    return fresh._replace(text=text, cut=Cut.of(within_limit(text)), findings=())


def _why_left_out(exchange: Exchange, said: logs.Said, cleared: float) -> str:
    if exchange.is_left_out:
        return "the turn is private, or capture was off"
    return _PURGED if said.time.timestamp() <= cleared else "older than history_days"
