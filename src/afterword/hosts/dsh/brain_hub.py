"""Puts recall into the terms of Brain Hub, the Desktop service that merges several memories."""

from collections.abc import Container
from typing import Any

from afterword.agent.turns import Offer
from afterword.recall.render import hit_line
from afterword.records import Hit, Trust, local_day, now
from afterword.runtime import Workspace

# The Hub shows the kind to the model and ranks by it, so only a person's word is "reviewed".
_KINDS = {Trust.CONFIRMED: "reviewed-memory", Trust.AGENT: "memory-capsule"}
_LOWEST_KIND = "legacy-memory"
# Far more than the Hub takes, and within what the shim reads.
_MAX_ITEMS = 32
_INCOMPLETE = "Memory: incomplete"


def items(offer: Offer) -> list[dict[str, Any]]:
    hits = [
        {
            "handle": hit.id,
            "kind": _KINDS.get(hit.trust, _LOWEST_KIND),
            "text": hit_line(hit),
            "reference": hit.short_id,
            "recorded_at": hit.date,
            # Rules and the brief have no score of their own, but they have a place in the order.
            "score": 1 / place,
            "pinned": "pinned" in hit.marks,
        }
        for place, hit in enumerate(offer.hits, 1)
        if place <= _MAX_ITEMS
    ]
    return [_fault_item(offer.fault), *hits] if offer.fault else hits


def _fault_item(fault: str) -> dict[str, Any]:
    """The Hub passes on nothing but items, and takes the pinned ones first."""
    return {
        "handle": "fault",
        "kind": _LOWEST_KIND,
        "text": f"{_INCOMPLETE}. {fault}",
        "reference": _INCOMPLETE,
        "recorded_at": local_day(now()),
        "score": 1,
        "pinned": True,
    }


def hits_named(offer: Offer, handles: Container[str]) -> list[Hit]:
    return [hit for hit in offer.hits if hit.id in handles]


def count(workspace: Workspace) -> int:
    """The live memories of all projects, since the Hub asks without naming one."""
    with workspace.read_unchecked() as txn:
        return txn.tables.memories.count_in_all_projects(txn.view)
