"""Estimates and distills the sessions of the past, newest first, when the person asks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from afterword.distill import notes, trigger_phrases
from afterword.distill.distiller import Distiller
from afterword.distill.providers.base import can_reach_model
from afterword.distill.worker import embed_notes
from afterword.errors import DailyLimitReached, DistillError, ProviderUnknown, Refused
from afterword.host_specs.registry import HOST_SPECS
from afterword.records import Progress, now
from afterword.runtime.resources import Runtime
from afterword.store.distill_queue import QueuedSession
from afterword.store.history.distilled import PendingSession

# Measured on real sessions. A model that reasons first spends more.
_ANSWER_TOKENS = 600
_TRIGGER_TOKENS = 60
_MAX_FAILURES_IN_A_ROW = 3
_MAX_ORIGINS = 10


@dataclass
class DistillPlan:
    """What `afterword distill` would send, and where."""

    sessions: list[PendingSession] = field(default_factory=list)
    """Those that it can send itself, newest first."""
    for_plugin: list[PendingSession] = field(default_factory=list)
    """Those that only their host's plugin can send, which it queues."""
    unreachable: dict[str, int] = field(default_factory=dict)
    """How many sessions there are of each host whose model cannot be asked."""
    trigger_origins: dict[str, list[QueuedSession]] = field(default_factory=dict)
    """For each project, a host's newest sessions. Its memories go where the first of them went."""
    memories: int = 0
    """The memories that would get triggers."""
    requests: int = 0
    tokens: int = 0
    """An estimate, with the answers."""


@dataclass
class DistillReport:
    """What a run did."""

    sessions: int = 0
    notes: int = 0
    triggered: int = 0
    """The memories that got triggers."""
    queued: int = 0
    left: int = 0
    tokens: int = 0
    failures: list[str] = field(default_factory=list)
    stopped: str | None = None
    """Why it ended early, if not for failures."""


def plan(
    runtime: Runtime, project: str | None, last: int | None, progress: Progress | None
) -> DistillPlan:
    """Plan a project's pending sessions and triggers, or only its `last` sessions. None is all."""
    result, settings = DistillPlan(), runtime.layers().resolve()
    with runtime.database.read() as tables:
        pending = tables.distilled.pending(project)
        projects = [project] if project else tables.projects.ids()
        pasts = {} if last else {each: tables.sessions.listing(each) for each in projects}
    for done, session in enumerate(pending):
        if progress:
            progress("Estimating", done + 1, len(pending))
        if len(result.sessions) + len(result.for_plugin) == last:
            break
        if not (sizes := notes.request_sizes(runtime, session)):
            continue
        if can_reach_model(session.host, settings):
            result.sessions.append(session)
        elif settings.distill and _has_plugin(session.host):
            result.for_plugin.append(session)
        else:
            result.unreachable[session.host] = result.unreachable.get(session.host, 0) + 1
            continue
        result.requests += len(sizes)
        result.tokens += sum(sizes) + _ANSWER_TOKENS * len(sizes)
    for each, past in pasts.items():
        newest_first = sorted(past, key=lambda x: x.started, reverse=True)
        origins = [*(QueuedSession(x.host, x.id) for x in newest_first), QueuedSession("", "")]
        if origin := next((x for x in origins if can_reach_model(x.host, settings)), None):
            same_host = [x for x in origins if x.host == origin.host]
            result.trigger_origins[each] = same_host[:_MAX_ORIGINS]
    planned: set[str] = set()
    for each in result.trigger_origins:
        for task in trigger_phrases.tasks_for(runtime, each, planned):
            planned.update(x.id for x in task.memories)
            result.requests += 1
            result.tokens += task.request.tokens + _TRIGGER_TOKENS * len(task.memories)
    result.memories = len(planned)
    return result


def run(distiller: Distiller, planned: DistillPlan, progress: Progress | None) -> DistillReport:
    """Carry out a plan. Each answer is stored as it comes, so a later run goes on from there."""
    runtime, report, started = distiller.runtime, DistillReport(), now().timestamp()
    with runtime.database.write() as tables:
        for session in reversed(planned.for_plugin):
            tables.distill_queue.put(QueuedSession(session.host, session.name, due=started))
    report.queued = len(planned.for_plugin)
    try:
        for stage, done, total in _steps(distiller, planned, report):
            if progress:
                progress(stage, done, total)
    except DailyLimitReached as error:
        report.stopped = str(error)
    except KeyboardInterrupt:
        report.stopped = "Stopped."
    embed_notes(runtime)
    with runtime.database.read() as tables:
        report.tokens = tables.distill_requests.spending(started).tokens
    report.left = len(planned.sessions) - report.sessions
    return report


def _steps(
    distiller: Distiller, planned: DistillPlan, report: DistillReport
) -> Iterator[tuple[str, int, int]]:
    """Do the work, yielding its progress."""
    failures: Counter[str] = Counter()
    sessions: Sequence[PendingSession] = planned.sessions

    def fail(host: str, error: DistillError | Refused) -> None:
        if isinstance(error, DailyLimitReached):
            raise error
        failures[host] += not isinstance(error, ProviderUnknown)
        report.failures = [*dict.fromkeys([*report.failures, str(error)])]

    for done, session in enumerate(sessions):
        yield "Taking notes", done, len(sessions)
        if failures[session.host] >= _MAX_FAILURES_IN_A_ROW:
            continue
        origin = QueuedSession(session.host, session.name)
        try:
            while (count := distiller.next_part(session, origin)) is not None:
                report.notes += count
                embed_notes(distiller.runtime)
        except (DistillError, Refused) as error:
            fail(session.host, error)
        else:
            report.sessions += 1
            failures[session.host] = 0
            with distiller.runtime.database.write() as tables:
                if entry := tables.distill_queue.get(session.host, session.name):
                    tables.distill_queue.replace(entry, None)
        yield "Taking notes", done + 1, len(sessions)
    for project, (*origins,) in planned.trigger_origins.items():
        while planned.memories and origins and not failures[(origin := origins[0]).host]:
            yield "Adding triggers", report.triggered, max(planned.memories, report.triggered)
            try:
                if (count := distiller.next_triggers(project, origin)) is None:
                    break
                report.triggered += count
            except ProviderUnknown:
                del origins[0]
            except (DistillError, Refused) as error:
                fail(origin.host, error)


def _has_plugin(host: str) -> bool:
    return host in HOST_SPECS and bool(HOST_SPECS[host].installer)
