"""The sections of an injection. Each returns the hits that fit its share of the budget."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from afterword.recall.distilled_notes import hand_off_note, standing_notes
from afterword.recall.excerpts.selection import MAX_HITS, ExcerptSelector
from afterword.recall.gate import passing_gate
from afterword.recall.hits import build_hits
from afterword.recall.pinned import OVER_BUDGET, pin_and_rule_hits
from afterword.recall.query import Query
from afterword.recall.scoring import ScoredRecord
from afterword.recall.semantic import Embedder
from afterword.recall.sources.portable_selection import anchored_to
from afterword.recall.sources.tencentdb import TencentDBRetriever
from afterword.recall.token_budget import Budget, Limit, fit, fit_titles_first
from afterword.records import Excerpt, Hit, Kind, Memory, PublishedMemory, Record, record_time
from afterword.settings import Settings
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility

# How many memories of each kind the brief has, in order of priority for the budget.
_BRIEF_QUOTAS = {Kind.PROGRESS: 2, Kind.NEXT: 5, Kind.FAILURE: 3}
_FILE_RECALL_KINDS = (Kind.RULE, Kind.FAILURE, Kind.DECISION)
_LOW_BUDGET_PENALTY = 1.5
_ASKED_FOR_THRESHOLD = -1.5
_RARE_FILE_EXCERPTS = 3
_RARE_FILE_BONUS = 2.0


class Thresholds(NamedTuple):
    """The logits that a trigger's matches must reach. A prompt's are zero."""

    memory: float = 0.0
    excerpt: float = 0.0
    excerpt_hits: int = MAX_HITS
    heeds_request: bool = False
    """Whether a query that refers back to earlier work lowers the excerpts' threshold."""
    is_needed: bool = False
    """Whether its matches come even when the session's budget is spent."""


@dataclass
class RecallRequest:
    """The inputs of one automatic recall, and the hits selected so far."""

    tables: Tables
    view: Visibility
    settings: Settings
    shown: Mapping[str, str]
    """The revision of each record that the session has already been shown."""
    budget: Budget
    embedder: Callable[[], Embedder | None]
    """Returns the embedder. Called lazily, since finding the model is slow."""
    query: Query | None = None
    subjects: Sequence[str] = ()
    """What the trigger's event is about, such as the paths of files."""
    tencentdb: TencentDBRetriever | None = None
    task: Callable[[], Query | None] = lambda: None
    """Analyzes what the agent is working on. Called lazily, since few events need it."""
    thresholds: Thresholds = field(default_factory=Thresholds)

    hits: list[Hit] = field(default_factory=list)
    retrieved: dict[str, Mapping[str, float]] | None = None
    warning: str = ""

    def add(self, hits: Sequence[Hit]) -> None:
        self.hits += hits
        self.budget.spend_hits(hits)

    def new_hits(self, found: Iterable[ScoredRecord | Record]) -> list[Hit]:
        if not (found := list(found)):
            return []
        return [*filter(self.is_new, build_hits(self.tables, found, self.view, self.shown))]

    def is_new(self, hit: Hit) -> bool:
        return self.shown.get(hit.id) != hit.revision and all(x.id != hit.id for x in self.hits)

    @cached_property
    def pins_and_rules(self) -> tuple[list[Hit], str]:
        return pin_and_rule_hits(self.tables, self.view, self.settings, self.shown)

    @cached_property
    def excerpts(self) -> ExcerptSelector:
        query = self.query
        embedder = (lambda: query.embedder) if query else self.embedder
        return ExcerptSelector(self.tables, self.view, self.shown, embedder)

    def fit_excerpts(
        self,
        found: Iterable[ScoredRecord],
        limit: Limit,
        after: Sequence[Hit] = (),
        *,
        is_needed: bool = False,
    ) -> list[Hit]:
        """Fit excerpts to the budget. The session's budget drops only those that are a guess."""
        if not (hits := self.new_hits(found)):
            return []
        limit = self.budget.limit(limit, within_session=not is_needed)
        return fit(hits, limit, after=after, titles_only=self.settings.titles_only)

    @property
    def excerpt_threshold(self) -> float:
        # The last tokens are kept for what is most likely to be needed.
        return self.thresholds.excerpt + _LOW_BUDGET_PENALTY * self.budget.scarcity

    @property
    def recall_limit(self) -> Limit:
        settings = self.settings
        return Limit(settings.recall_limit, settings.recall_bytes, settings.recall_tokens)


def pins_and_rules(request: RecallRequest) -> list[Hit]:
    """Pinned memories and confirmed rules, with the person's later contradictions of them."""
    # Those already shown still count against pinned_bytes, or the overflow would be injected next.
    hits, warning = request.pins_and_rules
    if warning and request.shown.get(OVER_BUDGET) != warning:
        request.warning = warning
        request.budget.spend(warning)
    hits = fit(filter(request.is_new, hits), request.budget.limit(Limit()))
    return _with_contradictions(request, hits, Limit())


def instructions(request: RecallRequest) -> list[Hit]:
    """The person's standing instructions, as distilled notes and then as excerpts from history."""
    if not request.settings.instruction_tokens:
        return []
    limit = Limit(tokens=request.settings.instruction_tokens)
    notes = fit(
        request.new_hits(standing_notes(request.tables, request.view)),
        request.budget.limit(limit),
        titles_only=request.settings.titles_only,
    )
    return [*notes, *request.fit_excerpts(request.excerpts.instructions(), limit, notes)]


def recurring_fixes(request: RecallRequest) -> list[Hit]:
    """How to run the commands that sessions keep getting wrong. At the call it is too late."""
    return request.fit_excerpts(request.excerpts.recurring_fixes(), request.recall_limit)


def brief(request: RecallRequest) -> list[Hit]:
    """The hand-off, the latest progress, the open next steps and the approaches that failed."""
    if not request.settings.brief_bytes:
        return []
    tables, view, excerpts = request.tables, request.view, request.excerpts
    limit = Limit(bytes=request.settings.brief_bytes)
    latest = (
        x
        for kind, count in _BRIEF_QUOTAS.items()
        for x in tables.memories.latest(view, kind, count)
    )
    memories = request.new_hits(
        x for x in latest if not (x.kind is Kind.NEXT and excerpts.is_finished(x.text, x.updated))
    )
    hand_off = _hand_off(request, limit)
    limit = request.budget.limit(limit)
    if request.settings.titles_only:
        return [*hand_off, *fit(memories, limit, after=hand_off, titles_only=True)]
    return [*hand_off, *fit_titles_first(memories, limit, after=hand_off)]


def _hand_off(request: RecallRequest, limit: Limit) -> list[Hit]:
    derived = request.excerpts.hand_off()
    excerpt = next((x.record for x in derived if isinstance(x.record, Excerpt)), None)
    if note := hand_off_note(request.tables, request.view, excerpt):
        hits, titles_only = request.new_hits([note]), request.settings.titles_only
        return fit(hits, request.budget.limit(limit), titles_only=titles_only)
    return request.fit_excerpts(derived, limit)


def query_matches(request: RecallRequest) -> list[Hit]:
    """Hits for the query: memories and passages that pass the gate, then novel excerpts."""
    query, limit = request.query, request.recall_limit
    if query is None:
        return []
    thresholds, most = request.thresholds, request.settings.recall_limit
    pinned_ids = {hit.id for hit in request.pins_and_rules[0]}
    if thresholds.excerpt_hits:
        request.excerpts.prefetch(query)
    passed = passing_gate(
        request.tables, request.view, query, most, request.tencentdb, thresholds.memory
    )
    excerpts, is_asked_for = [], thresholds.heeds_request and query.refers_back
    if thresholds.excerpt_hits:
        excerpts = request.excerpts.relevant_to(
            query,
            [each.record for each in passed],
            threshold=_ASKED_FOR_THRESHOLD if is_asked_for else request.excerpt_threshold,
            limit=thresholds.excerpt_hits,
        )
    request.retrieved = {x.record.id: x.why for x in (*passed, *excerpts)}
    selected = [x for x in passed if x.record.id not in pinned_ids][:most]
    # Nobody chose to save a distilled note, so like an excerpt it yields to the session's budget.
    is_needed = is_asked_for or thresholds.is_needed or not all(map(_is_distilled, selected))
    hits = fit(
        request.new_hits(selected),
        request.budget.limit(limit, within_session=not is_needed),
        titles_only=request.settings.titles_only,
        terms=query.terms,
    )
    hits = _with_contradictions(request, hits, limit)
    excerpts = [x for x in excerpts if all(x.record.id != hit.id for hit in hits)]
    return [*hits, *request.fit_excerpts(excerpts, limit, hits, is_needed=is_asked_for)]


def anchored_to_files(request: RecallRequest) -> list[Hit]:
    """Rules, then failures and decisions, that are anchored to the request's files, newest first.

    Those that this session wrote, and still has in its context, are left out.
    """
    view = request.view
    if view.worktree is None:
        return []

    def is_in_context(memory: Memory) -> bool:
        is_own = view.session is not None and memory.provenance.session == view.session
        return is_own and memory.created.timestamp() > view.visible_since

    paths = [*filter(None, map(view.worktree.path_of, request.subjects))]
    own = request.tables.memories.anchored_to(view, paths, _FILE_RECALL_KINDS)
    found: list[Memory | PublishedMemory] = [
        *(x for x in own if request.shown.get(x.id) != x.revision and not is_in_context(x)),
        *(
            x
            for x in anchored_to(request.tables, view, paths)
            if x.kind in _FILE_RECALL_KINDS and x.id not in request.shown
        ),
    ]
    found.sort(key=lambda each: (each.kind is Kind.RULE, record_time(each)), reverse=True)
    return fit(
        request.new_hits(found[: request.settings.recall_limit]),
        request.budget.limit(request.recall_limit),
        titles_only=request.settings.titles_only,
    )


def changes_to_files(request: RecallRequest) -> list[Hit]:
    """A commit or round that changed these files, if it is relevant to the agent's task."""
    worktree, thresholds = request.view.worktree, request.thresholds
    paths = [*filter(None, map(worktree.path_of, request.subjects))] if worktree else []
    docs = request.excerpts.about_files(paths)
    if not docs or (task := request.task()) is None:
        return []
    # That a commit changed a file says little if many did.
    bonus = _RARE_FILE_BONUS if len(docs) <= _RARE_FILE_EXCERPTS else 0.0
    found = request.excerpts.relevant_to(
        task,
        [],
        threshold=request.excerpt_threshold - bonus,
        limit=thresholds.excerpt_hits,
        among=docs,
    )
    return request.fit_excerpts(found, request.recall_limit)


def command_warnings(request: RecallRequest) -> list[Hit]:
    """What forbids or cautions about the commands that are about to run."""
    from afterword.recall.shell_warnings import CommandSearch  # Not for a prompt.

    command = "\n".join(request.subjects)
    found = CommandSearch(request.tables, request.view, request.excerpts, command).warnings()
    hits = fit(
        request.new_hits(x for x in found if not isinstance(x.record, Excerpt)),
        request.budget.limit(request.recall_limit),
        titles_only=request.settings.titles_only,
    )
    hits = _with_contradictions(request, hits, request.recall_limit)
    excerpts = (x for x in found if all(x.record.id != hit.id for hit in hits))
    excerpts = (x for x in excerpts if isinstance(x.record, Excerpt))
    return [*hits, *request.fit_excerpts(excerpts, request.recall_limit, hits, is_needed=True)]


def better_forms(request: RecallRequest) -> list[Hit]:
    """The fixes that say how to run these very commands."""
    found = {
        x.record.id: x for each in request.subjects for x in request.excerpts.better_form(each)
    }
    return request.fit_excerpts(found.values(), request.recall_limit, is_needed=True)


def fixes(request: RecallRequest) -> list[Hit]:
    """The fixes, or else the explanations, of these error lines."""
    found = {x.record.id: x for each in request.subjects for x in request.excerpts.for_error(each)}
    return request.fit_excerpts(found.values(), request.recall_limit, is_needed=True)


def _with_contradictions(request: RecallRequest, hits: list[Hit], limit: Limit) -> list[Hit]:
    """Append the excerpts that contradict these hits.

    They are exempt from the session's budget, since the memory alone would mislead.
    """
    found = request.new_hits(request.excerpts.contradicting(hits)) if hits else []
    return [*hits, *fit(found, request.budget.limit(limit), after=hits)]


def _is_distilled(candidate: ScoredRecord) -> bool:
    return isinstance(candidate.record, Memory) and candidate.record.is_distilled
