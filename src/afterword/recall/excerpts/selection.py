"""Chooses the excerpts to inject, and holds them to verdicts, memories and later statements."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from afterword.recall.excerpts import relevance, reversals
from afterword.recall.excerpts.matching import ExcerptIndex
from afterword.recall.excerpts.relevance import Match
from afterword.recall.excerpts.verdicts import contradicts, holds, is_on_branch
from afterword.recall.query import Query
from afterword.recall.scoring import Candidate
from afterword.recall.semantic import Embedder
from afterword.records import Excerpt, ExcerptKind, Hit, Part, Record, Role, Trust, now
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.display import estimate_tokens
from afterword.text.passages import passages
from afterword.text.similarity import restates, term_set
from afterword.text.tokenize import weight

MOST_HITS = 2
MARGIN = 1.5
"""A hit whose log-odds are this far behind the best one's is noise beside it."""

_MOST_INSTRUCTIONS = 24
_NEW_TO_PROMPT = 0.15
_NEW_TO_HITS = 0.6
_NEW_AS_A_RULE = 0.25
_SHORT = 12
_COMPARED_CHARACTERS = 4000
_LATER_ANSWER_TOKENS = 70
_POOL = 8
# Open work stays open.
_LAPSING = (Role.PERSON, Role.ASSISTANT, Role.MESSAGE)
_SHARED_TOKENS = 230
_SURE_LOG_ODDS = 1.0
_DAYS_PER_LOG_ODDS = 15


class Selection:
    """For one moment of one session. Under `strict` it gives nothing."""

    def __init__(
        self, tables: Tables, view: Visibility, shown: Mapping[str, str], meaning: Embedder | None
    ) -> None:
        self._tables = tables
        self._view = view
        self._shown = shown
        self._index = ExcerptIndex(tables, view, meaning)
        self._is_off = view.strict or view.project is None

    def needed_by(self, query: Query, beside: Sequence[Record]) -> list[Candidate]:
        """Those that answer the query, and add something to the records `beside` them."""
        if self._is_off or not self._index.size:
            return []
        found = relevance.matches_for(self._tables, self._view, self._index, query)
        known = [each.text for each in beside]
        chosen: list[Candidate] = []
        # Beside what someone chose to remember, one excerpt is enough.
        left = 1 if beside else MOST_HITS
        # An earlier request that this one merely repeats tells the model nothing.
        fresh = [x for x in found if _is_new(x.excerpt, [query.text], _NEW_TO_PROMPT)]
        for match in _passing(fresh):
            if not (left and _unlapsed(match.excerpt).parts and self._holds(match.excerpt)):
                continue
            # A decision has much of the wording of its amendment.
            is_decision = match.excerpt.kind is ExcerptKind.DISCUSSION
            share = _NEW_AS_A_RULE if is_decision else _NEW_TO_HITS
            if _is_new(match.excerpt, [*known, *self._shown_texts], share):
                group = self._with_changes(match.doc, match.candidate)
                chosen += (x for x in group if all(x.record.id != y.record.id for y in chosen))
                known += (each.record.text for each in group)
            # One that the session has already uses up its place, or worse ones would move up.
            left -= 1
        return [_trimmed(each, is_alone=len(chosen) == 1) for each in chosen]

    def instructions(self) -> list[Candidate]:
        """The likeliest and latest first."""
        if self._is_off:
            return []
        found = self._tables.excerpts.instructions(self._view, _MOST_INSTRUCTIONS)
        distinct: dict[int, Excerpt] = {}
        for doc, excerpt in sorted(found.items(), key=lambda each: each[1].time, reverse=True):
            if _is_new(excerpt, (each.text for each in distinct.values()), _NEW_AS_A_RULE):
                distinct[doc] = excerpt
        chosen: dict[str, Candidate] = {}
        for doc, excerpt in sorted(distinct.items(), key=lambda each: -_claim(each[1])):
            if self._holds(excerpt):
                for each in self._with_changes(doc, Candidate(excerpt, {})):
                    chosen.setdefault(each.record.id, each)
        return list(chosen.values())

    def hand_off(self) -> list[Candidate]:
        branch = self._view.worktree.branch if self._view.worktree else None
        found = None if self._is_off else self._tables.excerpts.hand_off(self._view, branch)
        if found is None or not self._holds(found):
            return []
        parts = tuple(
            part
            for part in _unlapsed(found).parts
            if not (part.role is Role.OPEN and self.is_finished(part.text, found.time))
        )
        return [Candidate(replace(found, parts=parts), {})] if parts else []

    def is_finished(self, step: str, since: datetime) -> bool:
        """Whether a later reply or commit reports this next step as done."""
        if self._is_off or not self._index.size:
            return False
        from afterword.text.open_items import is_finished_by, subject_terms  # Not for each prompt.

        return any(
            is_finished_by(
                step,
                "\n".join(later.texts(Role.ASSISTANT, Role.MESSAGE)),
                is_commit=later.kind is ExcerptKind.COMMIT,
            )
            and is_on_branch(self._view, later)
            for later in self._later(subject_terms(step), since)
        )

    def contradicting(self, hits: Iterable[Hit]) -> Iterator[Candidate]:
        """What the person has said against these confirmed memories since they were written."""
        if self._is_off or not self._index.size:
            return
        for hit in hits:
            memory = self._tables.memories.get(hit.id) if hit.trust is Trust.CONFIRMED else None
            if memory is None:
                continue
            later = self._later(term_set(memory.text), memory.updated)
            against = [x for x in later if contradicts(x, memory.text) and self._holds(x)]
            if against:
                # The latest, and of that round the shortest.
                last = max(against, key=lambda each: (each.time, -len(each.text)))
                yield Candidate(last, {}, marks=(f"may contradict {hit.short_id}",), follows=hit.id)

    def _later(self, terms: Iterable[str], since: datetime) -> list[Excerpt]:
        docs = self._index.match(terms).best(_POOL)
        found = self._tables.excerpts.unexpired(self._view, docs).values()
        return [each for each in found if each.time > since]

    def _with_changes(self, doc: int, earlier: Candidate) -> list[Candidate]:
        """It and the statements that may have changed it, the latest first."""
        chain, excerpt = [earlier], earlier.record
        assert isinstance(excerpt, Excerpt)
        for other, later in reversals.changes_to(
            self._tables, self._view, self._index, doc, excerpt
        ):
            if other in self._in_view:
                # The model has the later word already.
                return []
            whole = (
                excerpt.kind is ExcerptKind.DISCUSSION
                and self._tables.excerpts.discussion_around(other)
            )
            later = whole if whole and self._holds(whole) else later
            if later.id == chain[0].record.id:
                continue
            mark = f"see the later {self._tables.short_id(later.id)}"
            chain[0] = replace(chain[0], marks=(mark,), follows=later.id)
            chain.insert(0, Candidate(_shortened(later), earlier.why))
        return chain

    def _holds(self, excerpt: Excerpt) -> bool:
        return holds(self._tables, self._view, excerpt)

    @cached_property
    def _in_view(self) -> set[int]:
        return set(self._tables.excerpts.in_view(self._view))

    @cached_property
    def _shown_texts(self) -> list[str]:
        return [each.text for each in map(self._tables.excerpts.get, self._shown) if each]


def _passing(found: Sequence[Match]) -> list[Match]:
    """Best first. A discussion stands in for its rounds, which may be overtaken within it."""
    odds = {each.doc: each.log_odds for each in found}
    least = max(0.0, max(odds.values(), default=0.0) - MARGIN)
    whole = {x.excerpt.session: x for x in found if x.excerpt.kind is ExcerptKind.DISCUSSION}
    passed: dict[int, Match] = {}
    for each in sorted(found, key=lambda x: -odds[x.doc]):
        if odds[each.doc] >= least and not _is_template(each.excerpt, found):
            is_round = each.excerpt.kind in (ExcerptKind.EXCHANGE, ExcerptKind.INSTRUCTION)
            match = whole.get(each.excerpt.session, each) if is_round else each
            match = match if odds[match.doc] >= -MARGIN else each
            passed.setdefault(match.doc, match)
    return list(passed.values())


def _is_template(excerpt: Excerpt, found: Sequence[Match]) -> bool:
    """Whether a script sent much the same prompt in another session too."""
    return any(
        other.excerpt.session != excerpt.session and restates(ours, theirs)
        for ours in excerpt.texts(Role.SCRIPT)
        for other in found
        for theirs in other.excerpt.texts(Role.SCRIPT)
    )


def _trimmed(found: Candidate, *, is_alone: bool) -> Candidate:
    """Without what has lapsed. Beside another excerpt, a discussion is cut to its end."""
    excerpt = found.record
    assert isinstance(excerpt, Excerpt)
    parts = list(_unlapsed(excerpt).parts or excerpt.parts)
    room = _SHARED_TOKENS if excerpt.kind is ExcerptKind.DISCUSSION and not is_alone else math.inf
    while len(parts) > 1 and estimate_tokens("".join(x.text for x in parts)) > room:
        # The subject goes last.
        del parts[1 if len(parts) > 2 else 0]
    return replace(found, record=replace(excerpt, parts=tuple(parts)))


def _shortened(later: Excerpt) -> Excerpt:
    """What changed is in the prompt and at the start of the answer."""
    *subject, (role, answer) = later.parts
    if later.kind is not ExcerptKind.EXCHANGE or role is not Role.ASSISTANT:
        return later
    start = next(passages(answer.splitlines(), _LATER_ANSWER_TOKENS))
    return replace(later, parts=(*subject, Part(role, start)))


def _unlapsed(excerpt: Excerpt) -> Excerpt:
    """Without the sentences whose "tomorrow" or "for now" is over. Empty if they were its point."""
    from afterword.text.expiry import unlapsed  # Slow to compile, and not for each prompt.

    age = now() - excerpt.time
    parts = [
        Part(role, unlapsed(text, age, is_report=role is not Role.PERSON))
        if role in _LAPSING
        else Part(role, text)
        for role, text in excerpt.parts
    ]
    has_point = parts[-1].text or excerpt.kind in (ExcerptKind.DISCUSSION, ExcerptKind.HAND_OFF)
    return replace(excerpt, parts=tuple(x for x in parts if x.text and has_point))


def _claim(instruction: Excerpt) -> float:
    """Its claim on the budget. Of those that are sure enough, the later has more."""
    days = instruction.time.timestamp() / 86_400
    return min(instruction.prior, _SURE_LOG_ODDS) + days / _DAYS_PER_LOG_ODDS


def _is_new(excerpt: Excerpt, known: Iterable[str], share: float) -> bool:
    """Whether that share of its words is in none of the texts. Another number is enough."""
    own = term_set(excerpt.text)
    unknown = (own - term_set(text[:_COMPARED_CHARACTERS]) for text in known)
    return all(
        weight(terms) >= share * weight(own) or (len(own) < _SHORT and any(map(str.isdigit, terms)))
        for terms in unknown
    )
