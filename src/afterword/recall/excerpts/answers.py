"""Adds excerpts to an explicit search: fixes, commits, answers and later reversals."""

from collections.abc import Sequence
from dataclasses import replace

from afterword.recall import scoring
from afterword.recall.excerpts import reversals
from afterword.recall.excerpts.matching import ExcerptIndex
from afterword.recall.excerpts.verdict_filter import is_valid
from afterword.recall.query import Query
from afterword.recall.scoring import ScoredRecord
from afterword.records import Excerpt, ExcerptKind, Message, Role
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.paste_detection import typed_text
from afterword.text.similarity import term_set
from afterword.text.token_estimate import estimate_tokens
from afterword.text.tokenize import total_salience

# Only the top messages are expanded, since each addition displaces a hit.
_MAX_EXPANDED = 2
_MIN_ANSWER_WEIGHT = 4.0
_SHORT_PROMPT_TOKENS = 50
_POOL = 20
# A score offset that ranks a hit right next to the one that it belongs to.
_EPSILON = 1e-6


def fixes_and_commits(
    tables: Tables, view: Visibility, query: Query, limit: int
) -> list[ScoredRecord]:
    """Search fix and commit excerpts, which are in no message and so not in history search."""
    among = tables.excerpts.of_kinds(view, (ExcerptKind.FIX, ExcerptKind.COMMIT))
    if not among:
        return []
    index = ExcerptIndex(tables, view, lambda: query.embedder)
    matches = index.match(query.terms)
    scores = {doc: score for doc, score in matches.scores.items() if doc in among}
    nearest = index.nearest(lambda: query.vector, _POOL, matches, among=among)
    docs = {
        *scoring.top_k(scores, _POOL),
        *(x for x in nearest if nearest[x] >= scoring.MIN_RESULT_COSINE),
    }
    cosines, norm = index.cosines(query.vector, docs), scoring.query_norm(matches.weights.values())
    found = [
        ScoredRecord(
            excerpt,
            {
                "keyword": scores.get(doc, 0.0) / norm,
                "meaning": scoring.semantic_score(cosines.get(doc, scoring.UNRELATED_COSINE)),
            },
            cosines.get(doc),
        )
        for doc, excerpt in tables.excerpts.unexpired(view, docs).items()
    ]
    best = scoring.best_first(found)[:limit]
    return [x for x in best if isinstance(x.record, Excerpt) and is_valid(tables, view, x.record)]


def with_answers(
    tables: Tables, view: Visibility, query: Query, messages: Sequence[ScoredRecord]
) -> list[ScoredRecord]:
    """Return `messages`, plus the top ones' answers (ranked below) and reversals (above)."""
    index = ExcerptIndex(tables, view, lambda: query.embedder)
    results = {each.record.id: each for each in messages}
    for each in messages[:_MAX_EXPANDED]:
        message = each.record
        assert isinstance(message, Message)
        if not (exchanges := tables.excerpts.exchanges_of(view, message.id)):
            continue
        doc = max(
            exchanges,
            key=lambda doc: (total_salience(_answer_terms(exchanges[doc]) & {*query.terms}), -doc),
        )
        answer = exchanges[doc]
        is_answered = message.role == "assistant" or answer.evidence[-1] in results
        is_answer = not is_answered and total_salience(_answer_terms(answer)) >= _MIN_ANSWER_WEIGHT
        if is_answer and is_valid(tables, view, answer):
            # A long prompt is informative by itself, so its answer is ranked last.
            is_short = estimate_tokens(typed_text(message.text)) <= _SHORT_PROMPT_TOKENS
            anchor = each if is_short else messages[-1]
            results[answer.id] = _rank_next_to(ScoredRecord(answer, {}), anchor, -_EPSILON)
        changes = reversals.reversal_chain(tables, view, index, doc, answer)
        for step, (_, later) in enumerate(changes, 1):
            # A message of that round may be among the results, and then it moves up instead.
            newer = (x for x in later.evidence if x in results and x not in answer.evidence)
            current = results.get(next(newer, later.id), ScoredRecord(later, {}))
            if current.score < each.score or not current.why:
                results[current.record.id] = _rank_next_to(current, each, step * _EPSILON)
    return list(results.values())


def _answer_terms(exchange: Excerpt) -> frozenset[str]:
    return term_set(" ".join(exchange.texts(Role.ASSISTANT)[-1:]))


def _rank_next_to(moved: ScoredRecord, anchor: ScoredRecord, offset: float) -> ScoredRecord:
    """Rescore `moved` to the score of `anchor` plus `offset`."""
    component = "version" if offset > 0 else "context"
    shift = anchor.score - moved.score + offset + moved.why.get(component, 0.0)
    return replace(moved, why={**moved.why, component: shift})
