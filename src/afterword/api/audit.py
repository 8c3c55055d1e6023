"""Usage reports: what agents retrieved, were shown and used of a project's memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

from afterword.api.access import Facade
from afterword.api.pagination import ResultPage, paginate
from afterword.errors import InvalidInput, NotFound
from afterword.history.retention import find_session
from afterword.memory.read_transaction import ReadTransaction
from afterword.recall.render import quotations_in
from afterword.records import Excerpt, Memory, Message, Record, State, now
from afterword.store.distill_requests import Spending
from afterword.store.tables import SHORT_ID_LENGTH
from afterword.store.usage import RETENTION, RecordTouch, UsageEvent, UsageKind, retention_start
from afterword.text.secrets import redact
from afterword.text.titles import title_for, truncate

ERASED = "[erased]"

_TURNS_PER_PAGE = 15
_PROMPT_CHARACTERS = 300
_STAGES = ("retrieved", "injected", "asked", "opened", "claimed", "claimed_unseen")
_SENDING_KINDS = ("delivery", "failure", "search", "show", "tool")
_TOKEN_CATEGORIES = {
    "delivery": "injected",
    "search": "searches",
    "show": "opened",
    "tool": "other_tools",
}


@dataclass(frozen=True)
class AuditedRecord:
    """A record in a report, with its current title. That is None if it is gone or not visible."""

    id: str
    short_id: str
    title: str | None
    lanes: tuple[str, ...] = ()
    note: str = ""
    """A claim's label, or `title only` for a hit that was injected without its text."""
    edited_since: bool = False
    trigger: str | None = None
    """The recall trigger at which it was injected."""


@dataclass(frozen=True)
class StageCount:
    """How many events there were, and how many distinct records they concerned."""

    times: int
    records: int


@dataclass(frozen=True)
class RetrieverStats:
    """One retriever's hit rate.

    `shown` counts the records that it contributed to, once a session each, and `used` those that
    were then opened or claimed.
    """

    name: str
    shown: int
    used: int
    hit_rate: float


@dataclass(frozen=True)
class TriggerStats:
    """How often a recall trigger fired, and how many of those times a record was injected."""

    name: str
    fired: int
    injected: int


@dataclass(frozen=True)
class EmptyRecall:
    """A prompt for which recall found nothing. `prompt` is None unless history has the message."""

    time: datetime
    session: str
    prompt: str | None


@dataclass(frozen=True)
class AuditedSession:
    """The usage totals of one session."""

    id: str
    host: str
    last_active: datetime
    prompts: int
    tokens: int


@dataclass(frozen=True)
class AuditReport:
    """A project's usage totals since a given time.

    `found_nothing` and `sessions` have the latest first, `never_recalled` the oldest.
    """

    since: datetime
    prompts: int
    """The prompts for which memory was searched."""
    searches: int
    empty_searches: int
    stages: dict[str, StageCount]
    labels: dict[str, int]
    lanes: list[RetrieverStats]
    tokens: dict[str, int]
    never_recalled: list[AuditedRecord]
    found_nothing: list[EmptyRecall]
    sessions: list[AuditedSession]
    triggers: list[TriggerStats]
    distill: Spending
    """What the person's model was asked, to take notes and add triggers."""


@dataclass
class AuditedTurn:
    """A prompt and the events after it. Events before any prompt form a turn without one."""

    time: datetime
    has_prompt: bool
    prompt: str | None
    searched: bool
    tokens: int = 0
    stages: dict[str, list[AuditedRecord]] = field(default_factory=lambda: {x: [] for x in _STAGES})


@dataclass(frozen=True)
class SentPart:
    """One record's line of a text that was sent, or the lines between two of those."""

    text: str | None
    """As it was sent. None if it has been erased since."""
    trigger: str | None
    record: AuditedRecord | None
    """The record as it is now."""

    @property
    def words(self) -> str:
        """What a record's line quotes of it, without its labels and escapes."""
        return " · ".join(quotations_in(self.text or ""))


@dataclass(frozen=True)
class Sending:
    """What a session got at one moment: an injection, a tool's result, or a failure's notice."""

    kind: UsageKind
    time: datetime
    parts: Sequence[SentPart]
    """Empty if the text was not kept, as in a private turn."""
    records: Sequence[AuditedRecord]
    """The records that it showed and that have not been purged."""

    @property
    def text(self) -> str:
        return "\n".join(ERASED if x.text is None else x.text for x in self.parts)


@dataclass(frozen=True)
class PastTurn:
    """An audited turn with the session that it belongs to."""

    session: str
    host: str
    message: str | None
    """The prompt's id in history."""
    turn: AuditedTurn
    sent: Sequence[Sending] = ()


@dataclass
class DailyUsage:
    """The usage totals of one day."""

    date: date
    prompts: int = 0
    """The prompts for which memory was searched."""
    answered: int = 0
    """Of those, the ones for which it found something."""
    shown: int = 0
    """The records shown, each counted once a session."""
    used: int = 0
    """Of those, the ones that the model then opened or claimed."""
    tokens: int = 0

    @property
    def hit_percent(self) -> int:
        return round(100 * self.used / (self.shown or 1))


@dataclass(frozen=True)
class Trend:
    """Usage by day and by retriever."""

    days: list[DailyUsage]
    lanes: list[RetrieverStats]


@dataclass
class _Impression:
    """One record that was shown in one session."""

    time: float
    lanes: frozenset[str] = frozenset()
    used_lanes: frozenset[str] = frozenset()
    """The retrievers that had returned it when the model last opened or claimed it."""


class Audit(Facade):
    """The usage reports. Only a person may read them: they quote prompts and span all tasks."""

    def report(self, since: datetime | None = None) -> AuditReport:
        start = max(since.timestamp() if since else 0.0, retention_start())
        with self._workspace.read() as txn:
            # Earlier events too, which tell whether a claimed record had been shown.
            uses = [use for use in _classify_claims(_uses(txn)) if use.time >= start]
            triggers = txn.tables.usage.trigger_counts(_members(txn), start)
            spending = txn.tables.distill_requests.spending(start, _members(txn))
            recalled = txn.tables.usage.recalled_since(start)
            live = txn.tables.memories.live(txn.whole_project)
            unused = [
                _audited(txn, RecordTouch(x.id, "listed"), x) for x in live if x.id not in recalled
            ]
            prompts = [use for use in uses if use.searched]
            misses = [
                EmptyRecall(_to_datetime(use.time), use.session, _prompt(txn, use))
                for use in reversed(prompts)
                if not use.touches
            ]
        touches = [touch for use in uses for touch in use.touches]
        searches = [use for use in uses if use.kind == "search"]
        records = {stage: [x.record for x in touches if x.stage == stage] for stage in _STAGES}
        return AuditReport(
            since=_to_datetime(start),
            prompts=len(prompts),
            searches=len(searches),
            empty_searches=sum(not use.touches for use in searches),
            stages={stage: StageCount(len(ids), len(set(ids))) for stage, ids in records.items()},
            labels=dict(Counter(x.note for x in touches if x.stage == "claimed").most_common()),
            lanes=_retriever_stats(_impressions(uses)),
            tokens={
                name: sum(use.tokens for use in uses if use.kind == kind)
                for kind, name in _TOKEN_CATEGORIES.items()
            },
            never_recalled=unused,
            found_nothing=misses,
            sessions=_sessions(uses),
            triggers=[TriggerStats(*row) for row in triggers],
            distill=spending,
        )

    def turns(self, session: str, since: datetime | None = None) -> list[AuditedTurn]:
        """Return one session's turns, oldest first. Takes an id prefix, and can raise NotFound."""
        with self._workspace.read() as txn:
            turns = [_turn(txn, x) for x in _by_turn(txn, find_session(txn, session))]
        return [turn for turn in turns if not since or turn.time.timestamp() >= since.timestamp()]

    def latest_turns(self, record: str | None = None, page: int = 1) -> ResultPage[PastTurn]:
        """Return a page of all sessions' turns, or of those that showed `record`, latest first."""
        with self._workspace.read() as txn:
            record_id = record and txn.find_any(record).id
            found = paginate(
                txn.tables.usage.event_times(_members(txn), record_id), page, _TURNS_PER_PAGE
            )
            sessions = {x: _split_start(_by_turn(txn, x)) for x in dict(found.items)}
            turns = {
                (name, uses[0].time): uses
                for name, time in found.items
                for uses in [x for x in sessions[name] if x[0].time <= time][-1:]
            }
            items = [
                PastTurn(x[0].session, x[0].host, x[0].message, _turn(txn, x), _sent(txn, x))
                for x in turns.values()
            ]
        return found.with_items(items)

    def trend(self, days: int) -> Trend:
        """Return the usage of the last `days` days, today included."""
        if not 1 <= days <= RETENTION.days:
            raise InvalidInput(f"days must be from 1 to {RETENTION.days}, not {days}.")
        today = now().astimezone().date()
        by_day = {
            x: DailyUsage(x) for x in (today - timedelta(back) for back in reversed(range(days)))
        }
        start = datetime.combine(min(by_day), datetime.min.time()).timestamp()
        with self._workspace.read() as txn:
            uses = list(_classify_claims(txn.tables.usage.of(_members(txn), since=start)))

        def day_of(time: float) -> DailyUsage:
            return by_day[min(_to_datetime(time).astimezone().date(), today)]

        for use in uses:
            day = day_of(use.time)
            day.prompts += use.searched
            day.answered += use.searched and bool(use.touches)
            day.tokens += use.tokens
        impressions = _impressions(uses)
        for impression in impressions:
            day = day_of(impression.time)
            day.shown += 1
            day.used += bool(impression.used_lanes)
        return Trend(list(by_day.values()), _retriever_stats(impressions))


def _members(txn: ReadTransaction) -> list[str]:
    return txn.tables.projects.members(txn.view.project) if txn.view.project else []


def _uses(txn: ReadTransaction, session: str | None = None) -> list[UsageEvent]:
    return txn.tables.usage.of(_members(txn), session)


def _by_turn(txn: ReadTransaction, session: str) -> list[list[UsageEvent]]:
    turns: list[list[UsageEvent]] = []
    for use in _classify_claims(_uses(txn, session)):
        if use.kind == "prompt" or not turns:
            turns.append([])
        turns[-1].append(use)
    return turns


def _split_start(turns: list[list[UsageEvent]]) -> list[list[UsageEvent]]:
    """Give each event before the first prompt a turn. An MCP connection has nothing but those."""
    if not turns or turns[0][0].kind == "prompt":
        return turns
    split: list[list[UsageEvent]] = []
    for use in turns[0]:
        if use.kind != "reply" or not split:
            split.append([])
        split[-1].append(use)
    return [*split, *turns[1:]]


def _sent(txn: ReadTransaction, uses: Sequence[UsageEvent]) -> list[Sending]:
    return [_sending(txn, use) for use in uses if use.kind in _SENDING_KINDS]


def _sending(txn: ReadTransaction, use: UsageEvent) -> Sending:
    records = {touch.record: _item(txn, touch, use.time) for touch in use.touches}
    parts = []
    for text, id, trigger, _ in txn.tables.sent.of(use.row):
        gone = AuditedRecord(id, id[:SHORT_ID_LENGTH], None) if id else None
        # Stored text may contain a secret that only the current rules detect.
        parts.append(SentPart(text and redact(text), trigger, records.get(id or "", gone)))
    return Sending(use.kind, _to_datetime(use.time), parts, [*records.values()])


def _turn(txn: ReadTransaction, uses: Sequence[UsageEvent]) -> AuditedTurn:
    first, tokens = uses[0], sum(use.tokens for use in uses)
    prompt = _prompt(txn, first)
    turn = AuditedTurn(
        _to_datetime(first.time), first.kind == "prompt", prompt, first.searched, tokens
    )
    for use in uses:
        for touch in use.touches:
            if touch.stage in _STAGES:
                turn.stages[touch.stage].append(_item(txn, touch, use.time))
    return turn


def _classify_claims(uses: Iterable[UsageEvent]) -> Iterator[UsageEvent]:
    """Deduplicate claims within a turn, and flag those of records the session never saw."""
    shown: dict[str, set[str]] = defaultdict(set)
    claimed: dict[str, set[str]] = defaultdict(set)
    for use in uses:
        seen, records = shown[use.session], {touch.record for touch in use.touches}
        if use.kind == "prompt":
            claimed[use.session].clear()
        elif use.kind == "reply":
            new = (x for x in use.touches if x.record not in claimed[use.session])
            claims = [x if x.record in seen else x._replace(stage="claimed_unseen") for x in new]
            claimed[use.session] |= records
            use = use._replace(touches=claims)
        elif use.kind != "question":
            seen |= records
        yield use


def _impressions(uses: Iterable[UsageEvent]) -> list[_Impression]:
    found: dict[tuple[str, str], _Impression] = {}
    for use in uses:
        for touch in use.touches:
            impression = found.get(key := (use.session, touch.record))
            # What a prompt retrieves has not reached the model yet, and may never reach it.
            if use.kind in ("delivery", "search"):
                found[key] = impression = impression or _Impression(use.time)
                impression.lanes = impression.lanes.union(touch.lanes)
            elif impression and touch.stage in ("opened", "claimed"):
                impression.used_lanes = impression.lanes
    return list(found.values())


def _retriever_stats(impressions: Sequence[_Impression]) -> list[RetrieverStats]:
    shown = Counter(retriever for each in impressions for retriever in sorted(each.lanes))
    used = Counter(retriever for each in impressions for retriever in each.used_lanes)
    return [
        RetrieverStats(x, count, used[x], round(used[x] / count, 3))
        for x, count in shown.most_common()
    ]


def _sessions(uses: Sequence[UsageEvent]) -> list[AuditedSession]:
    latest_first: dict[str, list[UsageEvent]] = defaultdict(list)
    for use in reversed(uses):
        latest_first[use.session].append(use)
    return [
        AuditedSession(
            name,
            own[0].host,
            _to_datetime(own[0].time),
            prompts=sum(use.kind == "prompt" for use in own),
            tokens=sum(use.tokens for use in own),
        )
        for name, own in latest_first.items()
    ]


def _item(txn: ReadTransaction, touch: RecordTouch, time: float | None = None) -> AuditedRecord:
    record = txn.get(touch.record)
    if record is None and txn.tables.tencentdb_bindings.in_view(txn.view):
        with suppress(NotFound):
            record = txn.find_any(touch.record)
    return _audited(txn, touch, record, time)


def _audited(
    txn: ReadTransaction, touch: RecordTouch, record: Record | None, time: float | None = None
) -> AuditedRecord:
    title, is_edited = None, False
    if record and txn.whole_project.covers(record):
        if not isinstance(record, Message | Excerpt):
            title = redact(record.title)
        elif record.state is State.LIVE:
            title = title_for(redact(record.text))
        is_edited = bool(
            time and isinstance(record, Memory) and record.updated > _to_datetime(time)
        )
    short_id = txn.tables.short_id(touch.record) if record else touch.record[:SHORT_ID_LENGTH]
    return AuditedRecord(
        touch.record, short_id, title, touch.lanes, touch.note, is_edited, touch.trigger
    )


def _prompt(txn: ReadTransaction, use: UsageEvent) -> str | None:
    message = txn.tables.messages.get(use.message) if use.message else None
    if message is None or message.state is not State.LIVE:
        return None
    return truncate(redact(message.text), _PROMPT_CHARACTERS)


def _to_datetime(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)
