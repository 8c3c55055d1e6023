"""Filters, redacts and stores one session's turns. Live capture and harvest both use it."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import IO, Literal, NamedTuple

from afterword.errors import LibraryBusy, Refused
from afterword.history import logs, raw_evidence
from afterword.history.candidates import is_from_person, update_queue
from afterword.history.capture_off import action_toggles_of, capture_toggles, was_off
from afterword.history.corrections import Corrections
from afterword.history.excluded_turns import was_capture_off
from afterword.history.log_matching import MessageMatch, MessageMatcher, as_message, identity_of
from afterword.history.metadata import MetadataBuilder
from afterword.history.turn import LoggedTurn
from afterword.host_specs.registry import LOG_SPECS
from afterword.memory import private_saves
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Author, Caller, Gap, Message, MessageMetadata, State, now
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.settings import CAPTURES_ACTIONS, Settings
from afterword.store.history import exclusions
from afterword.store.history.messages import TokenizedText, truncate_message
from afterword.store.history.metadata import clean_metadata, merge_metadata
from afterword.store.projects.locate import ProjectLocation
from afterword.store.purge.blocklist import PurgedFacts
from afterword.store.tables import Tables
from afterword.text.escaping import replace_invalid_characters
from afterword.text.secrets import redact
from afterword.text.statements import ExtractedStatement, find_statements
from afterword.text.value_matcher import ValueMatcher

NO_RAW_COPY = "no raw copy"
FATAL_GAP_REASONS = ("unsupported format", "read failure")
"""The gap reasons at which reading a log stops."""
_KNOWN = "already in the library"
_PURGED = "purged earlier"


class LogIssue(NamedTuple):
    """A session log, or a line of one, that was skipped, failed or left a gap."""

    outcome: Literal["skipped", "failed", "gap"]
    reason: str
    source: str
    line: int | None = None

    @classmethod
    def of_gap(cls, gap: Gap, source: str, line: int | None = None) -> "LogIssue":
        outcome: Literal["failed", "gap"] = "failed" if gap.reason in FATAL_GAP_REASONS else "gap"
        return cls(outcome, f"{gap.reason}: {gap.detail}", source, line or gap.line)


IssueListener = Callable[[LogIssue], None]


@dataclass
class CaptureCounts:
    """Counts of what a recorder stored and skipped."""

    messages: int = 0
    known: int = 0
    left_out: int = 0
    """Messages of private turns, and those from when capture was off or from before a cutoff."""
    candidates: int = 0
    gaps: int = 0


class _FilteredTurn(NamedTuple):
    """A turn after filtering, with what is needed to build its messages' metadata."""

    turn: LoggedTurn
    matches: dict[int, MessageMatch]
    """The messages that may be stored, by their position in the turn."""
    has_actions: bool
    follows_gap: bool
    private_words: frozenset[str]


class _PreparedMessage(NamedTuple):
    """A new message, redacted and tokenized before the write lock is taken."""

    match: MessageMatch
    metadata: MessageMetadata
    text: str
    """Redacted, but not yet truncated."""
    tokenized: TokenizedText
    findings: Sequence[ExtractedStatement]


def gap_of(gap: logs.LogGap) -> Gap:
    """Convert a parser's gap to a gap record."""
    return Gap(reason=gap.reason, detail=gap.detail, line=gap.line, time=now())


def truncation_gap(message: Message) -> Gap:
    """Return the gap that records a message's truncation."""
    return Gap(
        reason="cut message",
        detail=f"message {message.id[:12]} was cut at 1 MiB",
        time=now(),
        project=message.project,
        session=message.session,
    )


@dataclass
class Recorder:
    """Stores one session's turns, a batch at a time."""

    runtime: Runtime
    header: logs.SessionHeader
    location: ProjectLocation
    tally: CaptureCounts = field(default_factory=CaptureCounts)
    since: float = 0.0
    off_markers: Collection[bytes] = ()
    source: str | None = None
    listener: IssueListener | None = None
    plugin_since: float = math.inf
    """After this time, messages logged without the Harness plugin are excluded."""
    allows_raw_copy: bool = True
    """False once anything was excluded or found purged, which rules out a raw copy."""
    is_purged: bool = False
    """Whether every message so far predates a purge of the session. Then gaps are skipped too."""
    related: set[str] = field(default_factory=set)
    open_gaps: set[str] = field(default_factory=set)
    capture: str = ""
    """The `capture` setting, as of the latest batch."""
    follows_gap: bool = False
    """Whether the latest turn so far was excluded."""
    _latest: float = 0.0
    _times: set[float] = field(default_factory=set)
    _private: private_saves.PrivateWords = field(default_factory=dict)
    _ids: list[str] = field(default_factory=list)
    """The ids of all messages so far, for a rewind that reaches into an earlier batch."""

    @property
    def workspace(self) -> Workspace:
        caller = Caller(
            Author.AGENT, self.header.host, replace_invalid_characters(self.header.session)
        )
        return Workspace(self.runtime, Path(self.header.cwd or ""), caller, self.location)

    def record(self, turns: Sequence[LoggedTurn], gaps: Sequence[logs.LogGap]) -> list[Message]:
        """Store a batch of turns and gaps, and return the new messages.

        Raises Refused if memory is not on in the project.
        """
        with self.workspace.read_unchecked() as read_txn:
            blocked = read_txn.tables.blocklist.current()
            builder = MetadataBuilder(self.header, blocked, self.runtime.locate)
            matcher = MessageMatcher(read_txn.tables, self.header, read_txn.view.project, builder)
            is_partial = any(gap.reason in FATAL_GAP_REASONS for gap in gaps)
            filtered = self._filter_turns(read_txn, matcher, turns, is_partial)
            settings, corrections = read_txn.settings, matcher.corrections
            blocklist_version = read_txn.tables.blocklist.version()
        self.capture = settings.capture
        self.allows_raw_copy &= not matcher.has_private_parts
        if self.is_purged:
            return []
        # Redact and tokenize before taking the write lock, since both are slow.
        prepared: dict[str, _PreparedMessage] = {}
        for match, metadata in self._with_metadata(filtered, builder, settings):
            if match.stored is None:
                prepared.setdefault(match.id, self._prepare(match, metadata, builder))
            elif merge_metadata(match.stored.metadata, metadata) != match.stored.metadata:
                corrections.metadata[match.id] = metadata
        if not (prepared or gaps or corrections):
            return []
        with self.workspace.write(adds=True) as write_txn:
            for gap in gaps:
                self._record_gap(write_txn, gap_of(gap))
            private_saves.add_words(
                write_txn.tables, replace_invalid_characters(self.header.session), self._private
            )
            blocklist = write_txn.tables.blocklist
            # A value may have been purged since the texts were prepared.
            late_values = (
                ValueMatcher() if blocklist.version() == blocklist_version else blocklist.current()
            )
            redacted = _redact_all(
                prepared.values(), late_values, blocklist.facts_of(write_txn.view.project)
            )
            added = self._store(write_txn, redacted, corrections)
        if corrections.private:
            # A host cannot wait for the library to be rewritten.
            with suppress(LibraryBusy):
                self.runtime.database.erase_purged_bytes(rewrite=self.runtime.mode == "cli")
        self.tally.messages += len(added)
        return added

    def rewind(self, count: int) -> None:
        """Flag as rewound the latest `count` messages that `record` was given."""
        self._flag_rewound(self._ids[-count:] if count else ())

    def rewind_deleted(self, since: float) -> None:
        """Flag as rewound the stored messages that the log has lost, if its host deletes those.

        `record` must have been given all of the log from `since` on. What follows the log's last
        message is left alone, since this may be an older copy of the log.
        """
        if not LOG_SPECS[self.header.host].deletes_rewound:
            return
        session, ids = replace_invalid_characters(self.header.session), set(self._ids)
        with self.workspace.read_unchecked() as txn:
            stored = txn.tables.sessions.message_times(txn.view.project, session)
        # An imported duplicate has another id, and a provisional reply another time.
        self._flag_rewound(
            message_id
            for message_id, time in stored.items()
            if since <= time < self._latest and message_id not in ids and time not in self._times
        )

    def _flag_rewound(self, ids: Iterable[str]) -> None:
        with self.runtime.database.read() as tables:
            stored = tables.messages.stored(ids)
        corrections = Corrections()
        for message_id, (_, _, metadata) in stored.items():
            if metadata and not metadata.is_rewound:
                corrections.metadata[message_id] = replace(metadata, is_rewound=True)
        if corrections:
            with self.workspace.write(adds=True) as txn:
                corrections.apply(txn)

    def keep_raw(self, name: str, stream: IO[bytes], size: int) -> None:
        """Store a raw copy, or record a gap that says why not."""
        if self.is_purged:
            return
        related = {*self.related, self.header.parent or ""} - {self.header.session, ""}
        with self.runtime.database.read() as tables:
            is_blocked = tables.purge_cutoffs.are_raw_copies_blocked(
                [self.header.session, *related]
            )
        try:
            if not self.allows_raw_copy or (self.source and is_blocked):
                raise Refused(
                    "It holds turns that are private, purged, or were not to be captured."
                )
            raw_evidence.keep(
                self.workspace, replace_invalid_characters(name), stream, size, related
            )
        except Refused as reason:
            with self.workspace.write(adds=True) as txn:
                gap = Gap(reason=NO_RAW_COPY, detail=str(reason), time=now())
                self._record_gap(txn, gap)

    def _filter_turns(
        self,
        txn: ReadTransaction,
        matcher: MessageMatcher,
        turns: Sequence[LoggedTurn],
        is_partial: bool,
    ) -> list[_FilteredTurn]:
        """Match the turns to stored messages, and apply the privacy, capture and age filters."""
        # Use the session's own project: a linked one has its own capture-off periods and purges.
        tables, project = txn.tables, txn.tables.resolver.own_project(self.location)
        timeline, days = tables.capture_timelines.of(project), txn.settings.history_days
        purged_at = tables.purge_cutoffs.latest(filter(None, [project]), self.header.session)
        oldest = (tables.clock.confirmed() - timedelta(days=days)).timestamp() if days else 0
        cutoff = max(self.since, purged_at, oldest)
        times = {logged.time.timestamp() for turn in turns for logged in turn.messages}
        excluded = (
            exclusions.excluded_times(tables, self.header.session, times) if self.source else set()
        )
        self._times |= times
        self._latest = max([self._latest, *times])
        self.is_purged = bool(self.source and purged_at and self._latest <= purged_at)
        if is_partial and (cutoff or "off" in timeline.modes):
            # The unread part has no known times, so it may include excluded messages.
            self.allows_raw_copy = False
        toggles = capture_toggles(self.off_markers, self.header.session)
        action_toggles = action_toggles_of(self.off_markers, self.header.session)
        self._collect_private_words(tables, turns)
        filtered = []
        for turn, matches in zip(turns, matcher.match(turns), strict=True):
            self._ids += ("" if x.is_repeat else x.id for x in matches)
            modes = {timeline.at(logged.time) for logged in turn.messages} if self.source else set()
            turn.is_excluded |= "off" in modes or was_capture_off(
                turn.messages, self.off_markers, toggles, self.plugin_since
            )
            kept = {}
            for position, match in enumerate(matches):
                if match.stored is None and match.logged.time.timestamp() in excluded:
                    match = match._replace(blocked_by=State.PURGED)
                if self._accept(turn, match, cutoff, purged_at):
                    if not match.is_repeat:
                        kept[position] = match
                    elif position == 0:
                        # The repeated plan is skipped, so its calls go to the next message.
                        calls = turn.calls
                        calls[-1] = calls.get(-1, []) + calls.pop(0, [])
            has_actions = {*modes, txn.settings.capture} <= CAPTURES_ACTIONS and not any(
                was_off(action_toggles, logged.time) for logged in turn.messages
            )
            private = self._private_words_at(turn)
            matcher.purge_private_words(kept.values(), private)
            filtered.append(_FilteredTurn(turn, kept, has_actions, self.follows_gap, private))
            if turn.messages:
                self.follows_gap = turn.is_excluded
        return filtered

    def _collect_private_words(self, tables: Tables, turns: Sequence[LoggedTurn]) -> None:
        # A fork's model has seen the private words of the parent session.
        for session in filter(None, [self.header.parent, self.header.session]):
            known = private_saves.words_of(tables, replace_invalid_characters(session))
            self._private = private_saves.merge_words(self._private, known)
        for turn in turns:
            for logged in (x for x in turn.messages if x.private_words):
                words = dict.fromkeys(logged.private_words, turn.messages[0].time.timestamp())
                self._private = private_saves.merge_words(self._private, words)
        self.allows_raw_copy &= not self._private

    def _private_words_at(self, turn: LoggedTurn) -> frozenset[str]:
        """Return the hashes of the words that were made private by the end of this turn.

        Turns before that are not redacted.
        """
        if not (self._private and turn.messages):
            return frozenset()
        end = turn.messages[-1].time.timestamp()
        return frozenset(word for word, since in self._private.items() if since <= end)

    def _accept(
        self, turn: LoggedTurn, match: MessageMatch, cutoff: float, purged_at: float
    ) -> bool:
        """Whether a message may be stored or updated. Also counts the excluded and known ones."""
        logged = match.logged
        if turn.is_excluded or logged.time.timestamp() <= cutoff:
            self.tally.left_out += 1
            self.allows_raw_copy = False
            self._skip(logged, _exclusion_reason(turn, logged, purged_at))
            return False
        if state := match.stored.state if match.stored else match.blocked_by:
            self._skip_known(logged, state)
            self.allows_raw_copy &= state is not State.PURGED
        if match.stored:
            self.related.add(match.stored.session)
        return match.blocked_by is None

    def _with_metadata(
        self, turns: Sequence[_FilteredTurn], builder: MetadataBuilder, settings: Settings
    ) -> Iterator[tuple[MessageMatch, MessageMetadata]]:
        """Yield each unpurged message with its metadata."""
        for turn, matches, has_actions, follows_gap, private_words in turns:
            builder.set_private_words(private_words)
            calls = turn.calls if has_actions else {}
            for number, (position, match) in enumerate(matches.items()):
                stored = match.stored
                if stored and stored.state is State.PURGED:
                    continue
                own_calls = (
                    calls.get(position, [])
                    if number
                    else calls.get(-1, []) + calls.get(position, [])
                )
                opens_turn = number == 0 and not turn.is_continued
                metadata = builder.metadata(match.logged, own_calls, opens_turn=opens_turn)
                if opens_turn and follows_gap:
                    metadata = replace(metadata, follows_gap=True)
                if settings.interactive:
                    metadata = replace(metadata, is_scripted=False)
                elif self.source and stored and stored.metadata and not turn.is_live:
                    # Live capture knew the host's settings and kind of run, so its value wins.
                    metadata = replace(metadata, is_scripted=stored.metadata.is_scripted)
                yield match, metadata

    def _prepare(
        self, match: MessageMatch, metadata: MessageMetadata, builder: MetadataBuilder
    ) -> _PreparedMessage:
        role, text = match.logged.role, builder.clean(match.logged.text)
        findings = find_statements(text) if is_from_person(role, metadata) else []
        return _PreparedMessage(
            match, metadata, text, TokenizedText.of(truncate_message(text)), findings
        )

    def _store(
        self, txn: WriteTransaction, prepared: Sequence[_PreparedMessage], corrections: Corrections
    ) -> list[Message]:
        tables, project = txn.tables, txn.view.project
        assert project and txn.caller.session
        # Look for duplicates before adding any: a log without times can repeat a message.
        is_known = self.source and tables.sessions.number(project, txn.caller.session)
        if prepared and prepared[0].match.id != self._message_id(txn, prepared[0].match):
            # The library, and so the key of its ids, was created after the ids were computed.
            ids = {each.match.id: self._message_id(txn, each.match) for each in prepared}
            self._ids = [ids.get(each, each) for each in self._ids]
            prepared = [x._replace(match=x.match._replace(id=ids[x.match.id])) for x in prepared]
        to_add: list[tuple[Message, _PreparedMessage]] = []
        for each in prepared:
            logged = each.match.logged
            text = truncate_message(each.text)
            message = as_message(logged, self.header, project, text, each.match.id, each.metadata)
            duplicate_id, duplicate_state = (
                tables.sessions.find_duplicate(message) if is_known else (None, None)
            )
            if duplicate_id and duplicate_state:
                self._skip_known(logged, duplicate_state)
                self.allows_raw_copy &= duplicate_state is not State.PURGED
                corrections.metadata[duplicate_id] = each.metadata
            else:
                to_add.append((message, each))
            if logged.role == "user":
                tables.usage.link(message, logged.text)
        corrections.apply(txn)
        new = tables.messages.add_all((message, each.tokenized) for message, each in to_add)
        added = [(message, each) for message, each in to_add if message.id in new]
        for message, each in added:
            if message.text != each.text:
                self._record_gap(txn, truncation_gap(message), each.match.logged.line)
        self.tally.candidates += update_queue(txn, [(x, each.findings) for x, each in added])
        return [message for message, _ in added]

    def _message_id(self, txn: WriteTransaction, match: MessageMatch) -> str:
        return txn.tables.identity.digest(*identity_of(self.header.host, match.logged))

    def _skip_known(self, logged: logs.LoggedMessage, state: State) -> None:
        self.tally.known += 1
        self._skip(logged, _PURGED if state is State.PURGED else _KNOWN)

    def _skip(self, logged: logs.LoggedMessage, reason: str) -> None:
        if self.listener and self.source:
            self.listener(LogIssue("skipped", reason, self.source, logged.line))

    def _record_gap(self, txn: WriteTransaction, gap: Gap, line: int | None = None) -> None:
        project, session = txn.view.project, txn.caller.session
        detail = redact(txn.tables.blocklist.redact(gap.detail))
        gap = replace(gap, detail=detail, project=project, session=session)
        gap_id, is_new = txn.tables.evidence.add_gap(replace(gap, source=self.source))
        self.open_gaps.add(gap_id)
        self.tally.gaps += is_new
        if self.listener and self.source:
            self.listener(LogIssue.of_gap(gap, self.source, line))


def _redact_all(
    prepared: Iterable[_PreparedMessage], values: ValueMatcher, purged_facts: PurgedFacts
) -> list[_PreparedMessage]:
    """Redact newly blocklisted values and the text of purged memories from the messages."""
    return [
        _redact(_redact(x, values), purged_facts.at(x.match.logged.time.timestamp()))
        for x in prepared
    ]


def _redact(prepared: _PreparedMessage, values: ValueMatcher) -> _PreparedMessage:
    if not values:
        return prepared
    prepared = prepared._replace(
        metadata=clean_metadata(prepared.metadata, values.redact) or prepared.metadata
    )
    if (text := values.redact(prepared.text)) == prepared.text:
        return prepared
    return prepared._replace(
        text=text, tokenized=TokenizedText.of(truncate_message(text)), findings=()
    )


def _exclusion_reason(turn: LoggedTurn, logged: logs.LoggedMessage, purged_at: float) -> str:
    if turn.is_excluded:
        return "the turn is private, or capture was off"
    return _PURGED if logged.time.timestamp() <= purged_at else "older than history_days"
