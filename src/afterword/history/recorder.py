"""Takes one session's turns into history. Live capture and harvest both go through here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import IO

from afterword.errors import Refused
from afterword.history import logs, raw
from afterword.history.candidates import suggest
from afterword.history.exchange import Exchange
from afterword.history.uncaptured import mark_of
from afterword.memory.change import Change
from afterword.memory.lookup import Access
from afterword.records import Author, Caller, Gap, Message, State, now
from afterword.runtime import Runtime, Workspace
from afterword.store.messages import within_limit
from afterword.store.places import Place
from afterword.text.display import well_formed
from afterword.text.findings import find_statements
from afterword.text.secrets import redact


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
    is_whole: bool = True
    """False once anything was left out or found purged, which rules out a verbatim copy."""
    related: set[str] = field(default_factory=set)
    open_gaps: set[str] = field(default_factory=set)

    @property
    def workspace(self) -> Workspace:
        caller = Caller(Author.AGENT, self.header.host, well_formed(self.header.session))
        return Workspace(self.runtime, Path(self.header.cwd or ""), caller, self.place)

    def record(self, exchanges: Sequence[Exchange], gaps: Sequence[logs.Gap]) -> list[Message]:
        """Returns the new messages. Raises Refused if memory is not on in the project."""
        with self.workspace.inspecting() as access:
            fresh = self._fresh(access, exchanges)
        if not fresh and not gaps:
            return []
        # The slow work comes before the lock is taken.
        texts = [redact(well_formed(said.text)) for said in fresh]
        findings = [find_statements(x.role, text) for x, text in zip(fresh, texts, strict=True)]
        added = []
        with self.workspace.changing(adds=True) as change:
            tables, project = change.tables, change.view.project
            assert project and change.caller.session
            for gap in gaps:
                self._note(
                    change, Gap(reason=gap.reason, detail=gap.detail, line=gap.line, time=now())
                )
            for said, text, found in zip(fresh, texts, findings, strict=True):
                message = Message(
                    id=tables.identity.digest(*identity_of(self.header.host, said)),
                    project=project,
                    session=change.caller.session,
                    host=self.header.host,
                    role=said.role,
                    text=within_limit(text),
                    time=said.time,
                )
                if tables.messages.add(message):
                    added.append((message, found))
                    if message.text != text:
                        self._note(change, cut_gap(message))
            for message, found in added:
                self.tally.candidates += sum(suggest(change, each, message) for each in found)
        self.tally.messages += len(added)
        return [message for message, _ in added]

    def keep_raw(self, name: str, stream: IO[bytes], size: int) -> None:
        """Keep a verbatim copy, or record why not."""
        related = {*self.related, self.header.parent or ""} - {self.header.session, ""}
        try:
            if not self.is_whole:
                raise Refused(
                    "It holds turns that are private, purged, or were not to be captured."
                )
            raw.keep(self.workspace, well_formed(name), stream, size, related)
        except Refused as reason:
            with self.workspace.changing(adds=True) as change:
                gap = Gap(reason="no raw copy", detail=str(reason), time=now())
                self._note(change, gap)

    def _fresh(self, access: Access, exchanges: Sequence[Exchange]) -> list[logs.Said]:
        tables, project = access.tables, access.view.project
        timeline, days = tables.switches.timeline(project), access.settings.history_days
        cutoff = max(
            self.since,
            tables.sessions.cleared_at(project, self.header.session) if project else 0,
            (now() - timedelta(days=days)).timestamp() if days else 0,
        )
        wanted: dict[str, logs.Said] = {}
        for exchange in exchanges:
            exchange.is_left_out |= any(
                (self.source and timeline.at(said.time) == "off")
                or mark_of(said) in self.uncaptured
                for said in exchange.said
            )
            for said in exchange.said:
                if exchange.is_left_out or said.time.timestamp() <= cutoff:
                    self.tally.left_out += 1
                    self.is_whole = False
                else:
                    wanted[tables.identity.digest(*identity_of(self.header.host, said))] = said
        for message_id, (state, session) in tables.messages.known(wanted).items():
            del wanted[message_id]
            self.tally.known += 1
            self.is_whole &= state is not State.PURGED
            self.related.add(session)
        return list(wanted.values())

    def _note(self, change: Change, gap: Gap) -> None:
        project, session = change.view.project, change.caller.session
        gap = replace(gap, detail=redact(gap.detail), project=project, session=session)
        gap_id, is_new = change.tables.exhibits.add_gap(replace(gap, source=self.source))
        self.open_gaps.add(gap_id)
        self.tally.gaps += is_new
