"""Takes one session's turns into history. Live capture and harvest both go through here."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import IO, Literal, NamedTuple

from afterword.errors import Refused
from afterword.history import logs, raw
from afterword.history.candidates import suggest
from afterword.history.exchange import Exchange
from afterword.history.uncaptured import mark_of, switches_of, was_off
from afterword.memory.change import Change
from afterword.memory.lookup import Access
from afterword.records import Author, Caller, Gap, Message, State, now
from afterword.runtime import Runtime, Workspace
from afterword.store.messages import Cut, within_limit
from afterword.store.places import Place
from afterword.store.vault import without_values
from afterword.text.display import well_formed
from afterword.text.findings import find_statements
from afterword.text.secrets import redact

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


def identity_of(host: str, said: logs.Said) -> tuple[str, ...]:
    """What makes it the same message in the live event, the log, and any copy or fork of that."""
    return "said", host, said.key, said.role, said.text


def early_key(exchange: Exchange) -> str:
    """For a reply that a hook was given before the host had logged it, and so has no key yet."""
    return f"{exchange.said[0].key}>reply"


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
    place: Place
    tally: Tally = field(default_factory=Tally)
    since: float = 0.0
    uncaptured: Collection[bytes] = ()
    source: str | None = None
    mines_replies: bool = True
    """Whether the assistant's messages are searched for candidates, as the person's always are."""
    listener: Listener | None = None
    is_whole: bool = True
    """False once anything was left out or found purged, which rules out a verbatim copy."""
    is_purged: bool = False
    """Whether all so far is from before a purge of the session. Then even its gaps stay out."""
    related: set[str] = field(default_factory=set)
    open_gaps: set[str] = field(default_factory=set)
    _latest: float = 0.0

    @property
    def workspace(self) -> Workspace:
        caller = Caller(Author.AGENT, self.header.host, well_formed(self.header.session))
        return Workspace(self.runtime, Path(self.header.cwd or ""), caller, self.place)

    def record(self, exchanges: Sequence[Exchange], gaps: Sequence[logs.Gap]) -> list[Message]:
        """Returns the new messages. Raises Refused if memory is not on in the project."""
        with self.workspace.inspecting() as access:
            is_partial = any(gap.reason in UNREAD_REST for gap in gaps)
            fresh = self._fresh(access, exchanges, is_partial)
            sought = access.tables.vault.sought()
        if self.is_purged or not (fresh or gaps):
            return []
        # The slow work comes before the lock is taken.
        texts = [redact(without_values(well_formed(said.text), sought)) for said in fresh]
        findings = [
            find_statements(said.role, text) if said.role == "user" or self.mines_replies else []
            for said, text in zip(fresh, texts, strict=True)
        ]
        cuts = [Cut.of(within_limit(text)) for text in texts]
        added = []
        with self.workspace.changing(adds=True) as change:
            tables, project = change.tables, change.view.project
            assert project and change.caller.session
            for gap in gaps:
                self._note(change, gap_of(gap))
            messages = [
                Message(
                    id=tables.identity.digest(*identity_of(self.header.host, said)),
                    project=project,
                    session=change.caller.session,
                    host=self.header.host,
                    role=said.role,
                    text=within_limit(text),
                    time=said.time,
                )
                for said, text in zip(fresh, texts, strict=True)
            ]
            # Before any is added, since a log without times can say the same thing twice.
            is_known = self.source and tables.sessions.number(project, change.caller.session)
            twins = [tables.sessions.twin(x) if is_known else None for x in messages]
            self.is_whole &= State.PURGED not in twins
            new = tables.messages.add_all(
                (x, cut) for x, cut, twin in zip(messages, cuts, twins, strict=True) if not twin
            )
            for message, said, twin, text, found in zip(
                messages, fresh, twins, texts, findings, strict=True
            ):
                if twin:
                    self._pass_known(said, twin)
                elif message.id in new:
                    added.append((message, found))
                    if message.text != text:
                        self._note(change, cut_gap(message), said.line)
            for message, said in zip(messages, fresh, strict=True):
                if said.role == "user":
                    tables.uses.link(message, said.text)
            for message, found in added:
                self.tally.candidates += sum(suggest(change, each, message) for each in found)
        self.tally.messages += len(added)
        return [message for message, _ in added]

    def keep_raw(self, name: str, stream: IO[bytes], size: int) -> None:
        """Keep a verbatim copy, or record why not."""
        if self.is_purged:
            return
        related = {*self.related, self.header.parent or ""} - {self.header.session, ""}
        with self.runtime.database.reading() as tables:
            is_barred = tables.sessions.are_copies_barred([self.header.session, *related])
        try:
            if not self.is_whole or (self.source and is_barred):
                raise Refused(
                    "It holds turns that are private, purged, or were not to be captured."
                )
            raw.keep(self.workspace, well_formed(name), stream, size, related)
        except Refused as reason:
            with self.workspace.changing(adds=True) as change:
                gap = Gap(reason=NO_RAW_COPY, detail=str(reason), time=now())
                self._note(change, gap)

    def _fresh(
        self, access: Access, exchanges: Sequence[Exchange], is_partial: bool
    ) -> list[logs.Said]:
        # Not the project that it was linked to, which has off periods and purges of its own.
        tables, project = access.tables, access.tables.projects.own_project(self.place)
        timeline, days = tables.switches.timeline(project), access.settings.history_days
        cleared = tables.sessions.cleared_at(filter(None, [project]), self.header.session)
        cutoff = max(self.since, cleared, (now() - timedelta(days=days)).timestamp() if days else 0)
        times = (said.time.timestamp() for exchange in exchanges for said in exchange.said)
        self._latest = max([self._latest, *times])
        self.is_purged = bool(self.source and cleared and self._latest <= cleared)
        if is_partial and (cutoff or "off" in timeline.modes):
            # Nothing shows when the unread part was said.
            self.is_whole = False
        wanted: dict[str, logs.Said] = {}
        early: dict[str, list[str]] = {}
        switches = switches_of(self.uncaptured, self.header.session)
        for exchange in exchanges:
            exchange.is_left_out |= any(
                (self.source and timeline.at(said.time) == "off")
                or mark_of(said) in self.uncaptured
                or was_off(switches, said.time)
                for said in exchange.said
            )
            for said in exchange.said:
                if exchange.is_left_out or said.time.timestamp() <= cutoff:
                    self.tally.left_out += 1
                    self.is_whole = False
                    self._skip(said, _why_left_out(exchange, said, cleared))
                else:
                    message_id = tables.identity.digest(*identity_of(self.header.host, said))
                    wanted[message_id] = said
                    if said.role == "assistant" and self.header.host != "dsh":
                        alias = identity_of(
                            self.header.host, replace(said, key=early_key(exchange))
                        )
                        early.setdefault(tables.identity.digest(*alias), []).append(message_id)
        for known_id, (state, session) in tables.messages.known({*wanted, *early}).items():
            for message_id in early.get(known_id, [known_id]):
                if known := wanted.pop(message_id, None):
                    self._pass_known(known, state)
            self.is_whole &= state is not State.PURGED
            self.related.add(session)
        return list(wanted.values())

    def _pass_known(self, said: logs.Said, state: State) -> None:
        self.tally.known += 1
        self._skip(said, _PURGED if state is State.PURGED else _KNOWN)

    def _skip(self, said: logs.Said, reason: str) -> None:
        if self.listener and self.source:
            self.listener(Miss("skipped", reason, self.source, said.line))

    def _note(self, change: Change, gap: Gap, line: int | None = None) -> None:
        project, session = change.view.project, change.caller.session
        detail = redact(change.tables.vault.redact(gap.detail))
        gap = replace(gap, detail=detail, project=project, session=session)
        gap_id, is_new = change.tables.exhibits.add_gap(replace(gap, source=self.source))
        self.open_gaps.add(gap_id)
        self.tally.gaps += is_new
        if self.listener and self.source:
            self.listener(Miss.of_gap(gap, self.source, line))


def _why_left_out(exchange: Exchange, said: logs.Said, cleared: float) -> str:
    if exchange.is_left_out:
        return "the turn is private, or capture was off"
    return _PURGED if said.time.timestamp() <= cleared else "older than history_days"
