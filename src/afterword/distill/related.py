"""Selects the stored memories that a part of a session may repeat or make untrue."""

from collections import defaultdict
from itertools import groupby

from afterword.distill.transcript import SessionPart
from afterword.memory.read_transaction import ReadTransaction
from afterword.recall.query import Query
from afterword.recall.search import search_memories
from afterword.recall.semantic import Embedder
from afterword.records import Kind, Memory
from afterword.text.passages import abridge
from afterword.text.token_estimate import estimate_tokens

_SHOWN_TOKENS = 45
_LABEL_TOKENS = 8
_MIN_TOKENS = 400
_MAX_TOKENS = 1200
_SHARE_OF_PART = 0.15
_PER_QUERY = 4
_MAX_QUERIES = 60


def related_memories(
    txn: ReadTransaction, part: SessionPart, embedder: Embedder | None
) -> list[Memory]:
    """Return the memories nearest to any one message, best first, within a bound on tokens."""
    if not txn.tables.memories.sizes(txn.view):
        return []
    by_message = groupby(part.lines, key=lambda line: line.message.id)
    texts = ["\n".join(line.text for line in lines) for _, lines in by_message]
    scores: dict[str, float] = defaultdict(float)
    found: dict[str, Memory] = {}
    for text in texts[-_MAX_QUERIES:]:
        for each in search_memories(txn.tables, txn.view, Query.of(text, embedder), _PER_QUERY):
            if isinstance(each.record, Memory) and each.record.kind is not Kind.PROGRESS:
                found[each.record.id] = each.record
                scores[each.record.id] = max(scores[each.record.id], each.score)
    budget = related_budget(part.tokens)
    chosen = []
    for memory in sorted(found.values(), key=lambda each: -scores[each.id]):
        if (budget := budget - estimate_tokens(shown_text(memory)) - _LABEL_TOKENS) < 0:
            break
        chosen.append(memory)
    return chosen


def related_budget(part_tokens: int) -> int:
    """Return how many tokens of memories may go with a part of that size."""
    return min(max(round(_SHARE_OF_PART * part_tokens), _MIN_TOKENS), _MAX_TOKENS)


def shown_text(memory: Memory) -> str:
    return abridge(memory.text, _SHOWN_TOKENS)
