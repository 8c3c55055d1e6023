"""What excerpts add to an explicit search: fixes, commits, answers and later words."""

from collections.abc import Sequence
from dataclasses import replace

from afterword.recall import scoring
from afterword.recall.excerpts import reversals
from afterword.recall.excerpts.matching import ExcerptIndex
from afterword.recall.excerpts.verdicts import holds
from afterword.recall.query import Query
from afterword.recall.scoring import Candidate
from afterword.records import Excerpt, ExcerptKind, Message, Role
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.display import estimate_tokens
from afterword.text.paste_detection import typed_text
from afterword.text.similarity import term_set
from afterword.text.tokenize import weight

# Only the best messages are followed up, since each addition displaces a hit.
_FOLLOWED_UP = 2
_LEAST_ANSWER_WEIGHT = 4.0
_BRIEF_TOKENS = 50
_POOL = 20
# Keeps a hit beside the one that it belongs to.
_NUDGE = 1e-6


def fixes_and_commits(tables: Tables, view: Visibility, query: Query, most: int) -> list[Candidate]:
    """No message holds these, so the search of history cannot find them."""
    among = tables.excerpts.of_kinds(view, (ExcerptKind.FIX, ExcerptKind.COMMIT))
    if not among:
        return []
    index = ExcerptIndex(tables, view, query.meaning)
    words = index.match(query.terms)
    scores = {doc: score for doc, score in words.scores.items() if doc in among}
    nearest = index.nearest(lambda: query.vector, _POOL, words, among=among)
    docs = {
        *scoring.top(scores, _POOL),
        *(x for x in nearest if nearest[x] >= scoring.FOUND_COSINE),
    }
    cosines, norm = index.cosines(query.vector, docs), scoring.norm(words.weights.values())
    found = [
        Candidate(
            excerpt,
            {
                "keyword": scores.get(doc, 0.0) / norm,
                "meaning": scoring.meaning_score(cosines.get(doc, scoring.UNRELATED_COSINE)),
            },
            cosines.get(doc),
        )
        for doc, excerpt in tables.excerpts.unexpired(view, docs).items()
    ]
    best = scoring.best_first(found)[:most]
    return [x for x in best if isinstance(x.record, Excerpt) and holds(tables, view, x.record)]


def with_answers(
    tables: Tables, view: Visibility, query: Query, said: Sequence[Candidate]
) -> list[Candidate]:
    """`said`, with the best ones' answers after them, and what may have changed them before."""
    index = ExcerptIndex(tables, view, query.meaning)
    found = {each.record.id: each for each in said}
    for each in said[:_FOLLOWED_UP]:
        message = each.record
        assert isinstance(message, Message)
        if not (own := tables.excerpts.exchanges_of(view, message.id)):
            continue
        doc = max(own, key=lambda doc: (weight(_answer(own[doc]) & {*query.terms}), -doc))
        answer = own[doc]
        is_answered = message.role == "assistant" or answer.evidence[-1] in found
        is_answer = not is_answered and weight(_answer(answer)) >= _LEAST_ANSWER_WEIGHT
        if is_answer and holds(tables, view, answer):
            # A long prompt says much itself, so its answer takes only a place that is free.
            is_brief = estimate_tokens(typed_text(message.text)) <= _BRIEF_TOKENS
            anchor = each if is_brief else said[-1]
            found[answer.id] = _beside(Candidate(answer, {}), anchor, -_NUDGE)
        changes = reversals.changes_to(tables, view, index, doc, answer)
        for step, (_, later) in enumerate(changes, 1):
            # A message of that round may be among the results, and then it moves up instead.
            newer = (x for x in later.evidence if x in found and x not in answer.evidence)
            current = found.get(next(newer, later.id), Candidate(later, {}))
            if current.score < each.score or not current.why:
                found[current.record.id] = _beside(current, each, step * _NUDGE)
    return list(found.values())


def _answer(exchange: Excerpt) -> frozenset[str]:
    return term_set(" ".join(exchange.texts(Role.ASSISTANT)[-1:]))


def _beside(moved: Candidate, anchor: Candidate, offset: float) -> Candidate:
    lane = "version" if offset > 0 else "context"
    shift = anchor.score - moved.score + offset + moved.why.get(lane, 0.0)
    return replace(moved, why={**moved.why, lane: shift})
