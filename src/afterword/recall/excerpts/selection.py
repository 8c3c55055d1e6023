"""Selects the excerpts to inject, subject to verdicts, memories and later reversals."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import islice

from afterword.recall.excerpts import known_fixes, relevance, reversals
from afterword.recall.excerpts.by_kind import best_of_kind
from afterword.recall.excerpts.commits_on_head import is_on_branch
from afterword.recall.excerpts.matching import ExcerptIndex
from afterword.recall.excerpts.relevance import ExcerptMatch
from afterword.recall.excerpts.verdict_filter import contradicts, is_valid
from afterword.recall.query import Query
from afterword.recall.scoring import ScoredRecord
from afterword.recall.semantic import Embedder
from afterword.records import Excerpt, ExcerptKind, Hit, Part, Record, Role, Trust, now
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.passages import split_passages
from afterword.text.similarity import is_near_duplicate, term_set
from afterword.text.token_estimate import estimate_tokens
from afterword.text.tokenize import total_salience

MAX_HITS = 2
MARGIN = 1.5
"""A match whose logit is more than this below the best one's is dropped as noise."""

_MAX_INSTRUCTIONS = 24
# The share of an excerpt's term weight that must be absent from each text it is compared with.
_MIN_NOVELTY_VS_PROMPT = 0.15
_MIN_NOVELTY_VS_HITS = 0.6
_MIN_NOVELTY_OF_RULE = 0.25
_SHORT_EXCERPT_TERMS = 12
_COMPARED_CHARACTERS = 4000
_LATER_ANSWER_TOKENS = 70
_POOL = 8
_MAX_PER_FILE = 100
# The parts whose temporary statements expire. Open items do not.
_EXPIRING_ROLES = (Role.PERSON, Role.ASSISTANT, Role.MESSAGE)
_TRIMMED_DISCUSSION_TOKENS = 230
_MAX_PRIOR_LOGIT = 1.0
_DAYS_PER_LOGIT = 15


class ExcerptSelector:
    """Selects excerpts for one recall in one session. Under `strict` it selects none."""

    def __init__(
        self,
        tables: Tables,
        view: Visibility,
        shown: Mapping[str, str],
        embedder: Callable[[], Embedder | None],
    ) -> None:
        self._tables = tables
        self._view = view
        self._shown = shown
        self._index = ExcerptIndex(tables, view, embedder)
        self._is_off = view.strict or view.project is None

    def prefetch(self, query: Query) -> None:
        """Prepare for `relevant_to`, while the query is being embedded."""
        if not self._is_off and self._index.size and query.expects_vector:
            relevance.prefetch(self._tables, self._view, self._index, query)

    def relevant_to(
        self,
        query: Query,
        selected: Sequence[Record],
        *,
        threshold: float = 0.0,
        limit: int = MAX_HITS,
        among: Collection[int] | None = None,
    ) -> list[ScoredRecord]:
        """Return the excerpts that are relevant to the query and novel given `selected`.

        `threshold` is a logit. `among` restricts the candidates to these documents.
        """
        if self._is_off or not self._index.size:
            return []
        matches = relevance.matches_for(self._tables, self._view, self._index, query, among)
        if all(each.logit < threshold for each in matches):
            return []
        known = [each.text for each in selected]
        chosen: list[ScoredRecord] = []
        # When another record is injected too, one excerpt is enough.
        slots = 1 if selected else limit
        # An earlier request that this one merely repeats adds no information.
        novel = [x for x in matches if _is_novel(x.excerpt, [query.text], _MIN_NOVELTY_VS_PROMPT)]
        for match in _above_threshold(novel, threshold):
            if not (
                slots and _without_expired(match.excerpt).parts and self._is_valid(match.excerpt)
            ):
                continue
            # A decision shares many terms with its amendment, so it needs less novelty.
            is_decision = match.excerpt.kind is ExcerptKind.DISCUSSION
            share = _MIN_NOVELTY_OF_RULE if is_decision else _MIN_NOVELTY_VS_HITS
            if _is_novel(match.excerpt, [*known, *self._shown_texts], share):
                group = self._with_reversals(match.doc, match.candidate)
                chosen += (x for x in group if all(x.record.id != y.record.id for y in chosen))
                known += (each.record.text for each in group)
            # One that was already shown still uses its slot, or worse ones would move up.
            slots -= 1
        return [_trim(each, is_alone=len(chosen) == 1) for each in chosen]

    def instructions(self) -> list[ScoredRecord]:
        """Return the standing instructions, deduplicated, by prior and recency."""
        if self._is_off:
            return []
        found = self._tables.excerpts.instructions(self._view, _MAX_INSTRUCTIONS)
        distinct: dict[int, Excerpt] = {}
        for doc, excerpt in sorted(found.items(), key=lambda each: each[1].time, reverse=True):
            if _is_novel(excerpt, (each.text for each in distinct.values()), _MIN_NOVELTY_OF_RULE):
                distinct[doc] = excerpt
        chains = [
            self._with_reversals(doc, ScoredRecord(excerpt, {}))
            for doc, excerpt in sorted(distinct.items(), key=lambda each: -_priority(each[1]))
            if self._is_valid(excerpt)
        ]
        chosen: dict[str, ScoredRecord] = {}
        # One that may have been reversed costs twice the tokens, and is worth less.
        for chain in sorted(chains, key=len):
            for each in chain:
                chosen.setdefault(each.record.id, each)
        return list(chosen.values())

    def lasting_instructions(self) -> Iterator[Excerpt]:
        """Yield the standing instructions that nothing later seems to reverse."""
        found = self._tables.excerpts.instructions(self._view, _MAX_INSTRUCTIONS)
        return (each for doc, each in found.items() if self.stands(doc, each))

    def about_files(self, paths: Iterable[str]) -> set[int]:
        """Return the documents of the latest commits and rounds that changed these files."""
        if self._is_off:
            return set()
        return self._tables.excerpts.about_files(self._view, paths, _MAX_PER_FILE)

    def for_error(self, errors: str) -> list[ScoredRecord]:
        """Return the best fix or explanation of these error lines."""
        if self._is_off or not self._index.size:
            return []
        return self.best_of(
            known_fixes.for_error(self._tables, self._view, self._index, errors, self._shown)
        )

    def recurring_fixes(self) -> list[ScoredRecord]:
        """Return the fixes of the commands that recent sessions got wrong most often."""
        chosen: list[ScoredRecord] = []
        if not self._is_off and self._index.size:
            for each in islice(
                known_fixes.recurring(self._tables, self._view, self._index), MAX_HITS
            ):
                chosen += self.best_of([each], [x.record.text for x in chosen])
        return chosen

    def better_form(self, command: str) -> list[ScoredRecord]:
        """Return the fix that says how to run this very command."""
        if self._is_off:
            return []
        return self.best_of(
            known_fixes.better_forms(self._tables, self._view, self._index, command)
        )

    def instructions_with(self, terms: Iterable[str], limit: int) -> dict[int, Excerpt]:
        """Return the unexpired instructions that share the most with these terms, best first."""
        if self._is_off:
            return {}
        tables, view = self._tables, self._view
        docs = best_of_kind(tables, view, self._index, ExcerptKind.INSTRUCTION, terms, limit)
        found = tables.excerpts.unexpired(view, docs) if docs else {}
        return {doc: found[doc] for doc in docs if doc in found}

    def idf_of(self, terms: Collection[str]) -> Mapping[str, float]:
        return self._index.match(terms).weights if terms else {}

    def stands(self, doc: int, excerpt: Excerpt) -> bool:
        """Whether it may be shown, and nothing later seems to reverse it."""
        later = reversals.reversal_chain(self._tables, self._view, self._index, doc, excerpt)
        return self._is_valid(excerpt) and not any(later)

    def best_of(
        self, ranked: Iterable[tuple[int, Excerpt]], known: Sequence[str] = ()
    ) -> list[ScoredRecord]:
        """Return the first excerpt that may be shown, unless the session has what it says."""
        for doc, excerpt in ranked:
            if _without_expired(excerpt).parts and self._is_valid(excerpt):
                texts = [*known, *self._shown_texts]
                if doc in self._in_context or not _is_novel(excerpt, texts, _MIN_NOVELTY_OF_RULE):
                    return []
                group = self._with_reversals(doc, ScoredRecord(excerpt, {}))
                return [_trim(each, is_alone=False) for each in group]
        return []

    def hand_off(self) -> list[ScoredRecord]:
        """Return the hand-off, if there is one, without its expired and finished parts."""
        branch = self._view.worktree.branch if self._view.worktree else None
        found = None if self._is_off else self._tables.excerpts.hand_off(self._view, branch)
        if found is None or not self._is_valid(found):
            return []
        parts = tuple(
            part
            for part in _without_expired(found).parts
            if not (part.role is Role.OPEN and self.is_finished(part.text, found.time))
        )
        return [ScoredRecord(replace(found, parts=parts), {})] if parts else []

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
            for later in self._search_since(subject_terms(step), since)
        )

    def contradicting(self, hits: Iterable[Hit]) -> Iterator[ScoredRecord]:
        """Yield the person's latest contradiction of each confirmed memory since its last edit."""
        if self._is_off or not self._index.size:
            return
        for hit in hits:
            memory = self._tables.memories.get(hit.id) if hit.trust is Trust.CONFIRMED else None
            if memory is None:
                continue
            later = self._search_since(term_set(memory.text), memory.updated)
            contradictions = [x for x in later if contradicts(x, memory.text) and self._is_valid(x)]
            if contradictions:
                # The latest, and of that round the shortest.
                last = max(contradictions, key=lambda each: (each.time, -len(each.text)))
                yield ScoredRecord(
                    last, {}, marks=(f"may contradict {hit.short_id}",), follows=hit.id
                )

    def _search_since(self, terms: Iterable[str], since: datetime) -> list[Excerpt]:
        docs = self._index.match(terms).best(_POOL)
        found = self._tables.excerpts.unexpired(self._view, docs).values()
        return [each for each in found if each.time > since]

    def _with_reversals(self, doc: int, earlier: ScoredRecord) -> list[ScoredRecord]:
        """Return the excerpt and its chain of likely reversals, the latest first."""
        chain, excerpt = [earlier], earlier.record
        assert isinstance(excerpt, Excerpt)
        for other, later in reversals.reversal_chain(
            self._tables, self._view, self._index, doc, excerpt
        ):
            if other in self._in_context:
                # The reversal is already in the session's context.
                return []
            discussion = (
                excerpt.kind is ExcerptKind.DISCUSSION
                and self._tables.excerpts.discussion_around(other)
            )
            later = discussion if discussion and self._is_valid(discussion) else later
            if later.id == chain[0].record.id:
                continue
            label = f"see the later {self._tables.short_id(later.id)}"
            chain[0] = replace(chain[0], marks=(label,), follows=later.id)
            chain.insert(0, ScoredRecord(_shorten_answer(later), earlier.why))
        return chain

    def _is_valid(self, excerpt: Excerpt) -> bool:
        return is_valid(self._tables, self._view, excerpt)

    @cached_property
    def _in_context(self) -> set[int]:
        return set(self._tables.excerpts.in_context(self._view))

    @cached_property
    def _shown_texts(self) -> list[str]:
        return [each.text for each in map(self._tables.excerpts.get, self._shown) if each]


def _above_threshold(matches: Sequence[ExcerptMatch], threshold: float) -> list[ExcerptMatch]:
    """Return the matches above the threshold, best first.

    A round is replaced by its session's discussion, in which it may have been superseded.
    """
    logits = {each.doc: each.logit for each in matches}
    cutoff = max(threshold, max(logits.values(), default=0.0) - MARGIN)
    discussions = {
        x.excerpt.session: x for x in matches if x.excerpt.kind is ExcerptKind.DISCUSSION
    }
    passed: dict[int, ExcerptMatch] = {}
    for each in sorted(matches, key=lambda x: -logits[x.doc]):
        if logits[each.doc] >= cutoff and not _is_template(each.excerpt, matches):
            is_round = each.excerpt.kind in (ExcerptKind.EXCHANGE, ExcerptKind.INSTRUCTION)
            match = discussions.get(each.excerpt.session, each) if is_round else each
            match = match if logits[match.doc] >= threshold - MARGIN else each
            passed.setdefault(match.doc, match)
    return list(passed.values())


def _is_template(excerpt: Excerpt, matches: Sequence[ExcerptMatch]) -> bool:
    """Whether a script sent much the same prompt in another session too."""
    return any(
        other.excerpt.session != excerpt.session and is_near_duplicate(ours, theirs)
        for ours in excerpt.texts(Role.SCRIPT)
        for other in matches
        for theirs in other.excerpt.texts(Role.SCRIPT)
    )


def _trim(candidate: ScoredRecord, *, is_alone: bool) -> ScoredRecord:
    """Remove expired sentences. Unless it is alone, also cut a discussion down to its end."""
    excerpt = candidate.record
    assert isinstance(excerpt, Excerpt)
    parts = list(_without_expired(excerpt).parts or excerpt.parts)
    max_tokens = (
        _TRIMMED_DISCUSSION_TOKENS
        if excerpt.kind is ExcerptKind.DISCUSSION and not is_alone
        else math.inf
    )
    while len(parts) > 1 and estimate_tokens("".join(x.text for x in parts)) > max_tokens:
        # Drop the middle parts first, and the subject only after them.
        del parts[1 if len(parts) > 2 else 0]
    return replace(candidate, record=replace(excerpt, parts=tuple(parts)))


def _shorten_answer(later: Excerpt) -> Excerpt:
    """Cut an exchange to its prompt and the start of its answer, which state the change."""
    *subject, (role, answer) = later.parts
    if later.kind is not ExcerptKind.EXCHANGE or role is not Role.ASSISTANT:
        return later
    start = next(split_passages(answer.splitlines(), _LATER_ANSWER_TOKENS))
    return replace(later, parts=(*subject, Part(role, start)))


def _without_expired(excerpt: Excerpt) -> Excerpt:
    """Remove the sentences whose "tomorrow" or "for now" has expired.

    If that empties the last part, no part is kept, except in a discussion or a hand-off.
    """
    from afterword.text.expiry import (
        drop_expired_sentences,  # Slow to compile, and not for each prompt.
    )

    age = now() - excerpt.time
    parts = [
        Part(role, drop_expired_sentences(text, age, is_report=role is not Role.PERSON))
        if role in _EXPIRING_ROLES
        else Part(role, text)
        for role, text in excerpt.parts
    ]
    has_point = parts[-1].text or excerpt.kind in (ExcerptKind.DISCUSSION, ExcerptKind.HAND_OFF)
    return replace(excerpt, parts=tuple(x for x in parts if x.text and has_point))


def _priority(instruction: Excerpt) -> float:
    """An instruction's priority for the budget: its prior, capped, plus a recency bonus."""
    days = instruction.time.timestamp() / 86_400
    return min(instruction.prior, _MAX_PRIOR_LOGIT) + days / _DAYS_PER_LOGIT


def _is_novel(excerpt: Excerpt, known: Iterable[str], share: float) -> bool:
    """Whether, against each known text, at least `share` of its term weight is new.

    For a short excerpt, a different number is enough.
    """
    own = term_set(excerpt.text)
    unknown = (own - term_set(text[:_COMPARED_CHARACTERS]) for text in known)
    return all(
        total_salience(terms) >= share * total_salience(own)
        or (len(own) < _SHORT_EXCERPT_TERMS and any(map(str.isdigit, terms)))
        for terms in unknown
    )
