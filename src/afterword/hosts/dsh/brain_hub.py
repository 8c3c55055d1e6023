"""Converts recall results for Brain Hub, the Desktop service that merges memory providers."""

from typing import Any

from afterword.agent.turns import RecallOffer
from afterword.records import Trust, local_day, now

# The Hub shows the kind to the model and ranks by it, so only a confirmed memory is "reviewed".
_KINDS = {Trust.CONFIRMED: "reviewed-memory", Trust.AGENT: "memory-capsule"}
_LOWEST_KIND = "legacy-memory"
# Far more than the Hub takes, and within what the shim reads.
_MAX_ITEMS = 32
_INCOMPLETE = "Memory: incomplete"


def items(offer: RecallOffer) -> list[dict[str, Any]]:
    """Return the hits as Hub items, after an item for any search failure."""
    hits = [
        {
            "handle": hit.id,
            "kind": _KINDS.get(hit.trust, _LOWEST_KIND),
            "text": offer.lines[hit.id],
            "reference": hit.short_id,
            "recorded_at": hit.date,
            # Rules and the brief have no score of their own, so use the reciprocal rank.
            "score": 1 / rank,
            "pinned": "pinned" in hit.marks,
        }
        for rank, hit in enumerate(offer.hits, 1)
        if rank <= _MAX_ITEMS
    ]
    return [_failure_item(offer.failure), *hits] if offer.failure else hits


def _failure_item(message: str) -> dict[str, Any]:
    """Wrap a failure as a pinned item: the Hub forwards only items, and takes pinned ones first."""
    return {
        "handle": "fault",
        "kind": _LOWEST_KIND,
        "text": f"{_INCOMPLETE}. {message}",
        "reference": _INCOMPLETE,
        "recorded_at": local_day(now()),
        "score": 1,
        "pinned": True,
    }
