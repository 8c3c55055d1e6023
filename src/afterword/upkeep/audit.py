"""Reports what agents did with a project's memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from afterword.history.tidying import find_session
from afterword.memory.lookup import Access
from afterword.records import Memory, Message, State
from afterword.runtime import Workspace, require_person
from afterword.store.tables import SHORT_ID_LENGTH
from afterword.store.uses import Touch, Use, oldest_kept
from afterword.text.display import shortened, title_for
from afterword.text.secrets import redact

_PROMPT_CHARACTERS = 300
_STAGES = ("retrieved", "injected", "opened", "claimed", "claimed_unseen")
_SPENT_ON = {"delivery": "injected", "search": "searches", "show": "opened", "tool": "other_tools"}


@dataclass(frozen=True)
class Item:
    """A record, by its title of today. That is None if it is gone, or never was one here."""

    id: str
    short_id: str
    title: str | None
    lanes: tuple[str, ...] = ()
    note: str = ""
    """A claim's label, or `title only` for a hit that was injected without its text."""
    edited_since: bool = False


@dataclass(frozen=True)
class Count:
    times: int
    records: int


@dataclass(frozen=True)
class Lane:
    """Of the records that it helped to show, each once a session, those then opened or claimed."""

    name: str
    shown: int
    used: int
    hit_rate: float


@dataclass(frozen=True)
class Miss:
    """`prompt` is None unless history has the message."""

    time: datetime
    session: str
    prompt: str | None


@dataclass(frozen=True)
class AuditedSession:
    id: str
    host: str
    last_active: datetime
    prompts: int
    tokens: int


@dataclass(frozen=True)
class Report:
    """`found_nothing` and `sessions` have the latest first, `never_recalled` the oldest."""

    since: datetime
    prompts: int
    """Those for which memory was searched."""
    searches: int
    empty_searches: int
    stages: dict[str, Count]
    labels: dict[str, int]
    lanes: list[Lane]
    tokens: dict[str, int]
    never_recalled: list[Item]
    found_nothing: list[Miss]
    sessions: list[AuditedSession]


@dataclass
class AuditedTurn:
    """A prompt and what followed it. What came before any prompt is a turn without one."""

    time: datetime
    has_prompt: bool
    prompt: str | None
    searched: bool
    tokens: int = 0
    stages: dict[str, list[Item]] = field(default_factory=lambda: {x: [] for x in _STAGES})


class Audit:
    """Only a person may read it, since it quotes prompts and spans all tasks."""

    def __init__(self, workspace: Workspace) -> None:
        require_person(workspace.caller, "audit the agents' use of memory")
        self._workspace = workspace

    def report(self, since: datetime | None = None) -> Report:
        start = max(since.timestamp() if since else 0.0, oldest_kept())
        with self._workspace.reading() as access:
            # Earlier events too, which tell whether a claimed record had been shown.
            uses = [use for use in _judged(_uses(access)) if use.time >= start]
            recalled = access.tables.uses.recalled_since(start)
            live = access.tables.memories.live(access.whole_project)
            unused = [_item(access, Touch(x.id, "listed")) for x in live if x.id not in recalled]
            prompts = [use for use in uses if use.searched]
            misses = [
                Miss(_moment(use.time), use.session, _prompt(access, use))
                for use in reversed(prompts)
                if not use.touches
            ]
        touches = [touch for use in uses for touch in use.touches]
        searches = [use for use in uses if use.kind == "search"]
        records = {stage: [x.record for x in touches if x.stage == stage] for stage in _STAGES}
        return Report(
            since=_moment(start),
            prompts=len(prompts),
            searches=len(searches),
            empty_searches=sum(not use.touches for use in searches),
            stages={stage: Count(len(ids), len(set(ids))) for stage, ids in records.items()},
            labels=dict(Counter(x.note for x in touches if x.stage == "claimed").most_common()),
            lanes=_lanes(uses),
            tokens={
                name: sum(use.tokens for use in uses if use.kind == kind)
                for kind, name in _SPENT_ON.items()
            },
            never_recalled=unused,
            found_nothing=misses,
            sessions=_sessions(uses),
        )

    def turns(self, session: str, since: datetime | None = None) -> list[AuditedTurn]:
        """One session, oldest turn first. It takes the start of an id, and can raise NotFound."""
        turns: list[AuditedTurn] = []
        with self._workspace.reading() as access:
            for use in _judged(_uses(access, find_session(access, session))):
                if (is_prompt := use.kind == "prompt") or not turns:
                    prompt = _prompt(access, use)
                    turns.append(AuditedTurn(_moment(use.time), is_prompt, prompt, use.searched))
                turns[-1].tokens += use.tokens
                for touch in use.touches:
                    if touch.stage in _STAGES:
                        turns[-1].stages[touch.stage].append(_item(access, touch, use.time))
        return [turn for turn in turns if not since or turn.time.timestamp() >= since.timestamp()]


def _uses(access: Access, session: str | None = None) -> list[Use]:
    tables, project = access.tables, access.view.project
    return tables.uses.of(tables.projects.members(project), session) if project else []


def _judged(uses: Iterable[Use]) -> Iterator[Use]:
    """With each claim once a turn, and set apart if its session had not been shown the record."""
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
        else:
            seen |= records
        yield use


def _lanes(uses: Iterable[Use]) -> list[Lane]:
    brought: dict[tuple[str, str], set[str]] = defaultdict(set)
    taken_up: dict[tuple[str, str], set[str]] = {}
    for use in uses:
        for touch in use.touches:
            key = use.session, touch.record
            # What a prompt retrieves has not reached the model yet, and may never.
            if use.kind in ("delivery", "search"):
                brought[key].update(touch.lanes)
            elif touch.stage in ("opened", "claimed"):
                taken_up[key] = set(brought[key])
    shown = Counter(lane for lanes in brought.values() for lane in sorted(lanes))
    used = Counter(lane for lanes in taken_up.values() for lane in lanes)
    return [Lane(x, count, used[x], round(used[x] / count, 3)) for x, count in shown.most_common()]


def _sessions(uses: Sequence[Use]) -> list[AuditedSession]:
    latest_first: dict[str, list[Use]] = defaultdict(list)
    for use in reversed(uses):
        latest_first[use.session].append(use)
    return [
        AuditedSession(
            name,
            own[0].host,
            _moment(own[0].time),
            prompts=sum(use.kind == "prompt" for use in own),
            tokens=sum(use.tokens for use in own),
        )
        for name, own in latest_first.items()
    ]


def _item(access: Access, touch: Touch, time: float | None = None) -> Item:
    record, title, is_edited = access.get(touch.record), None, False
    if record and access.whole_project.covers(record):
        if not isinstance(record, Message):
            title = redact(record.title)
        elif record.state is State.LIVE:
            title = title_for(redact(record.text))
        is_edited = bool(time and isinstance(record, Memory) and record.updated > _moment(time))
    short_id = access.tables.short_id(touch.record) if record else touch.record[:SHORT_ID_LENGTH]
    return Item(touch.record, short_id, title, touch.lanes, touch.note, is_edited)


def _prompt(access: Access, use: Use) -> str | None:
    message = access.tables.messages.get(use.message) if use.message else None
    if message is None or message.state is not State.LIVE:
        return None
    return shortened(redact(message.text), _PROMPT_CHARACTERS)


def _moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)
