"""Serializes a memory as the body of a revision, and parses it back."""

import json
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from afterword.records import (
    DERIVED_FIELDS,
    HOLD_TIME,
    Anchor,
    Author,
    Correction,
    Importance,
    Kind,
    Memory,
    Proposal,
    Provenance,
    Quote,
    State,
    Trust,
    as_dict,
    now,
)

_LIST_FIELDS = ("tags", "triggers", "settled", "merges", "evidence")
_EXTRA_FIELDS = ("home", "barred", "origin")
"""Body fields that `Memory` lacks: pre-merge project, a purge's tombstones, import `Origin`."""


def to_body(memory: Memory) -> dict[str, Any]:
    """Serialize a memory as the body of a revision, without its derived fields."""
    body = as_dict(memory)
    for name in ("overrides", "quote", "corrects"):
        if not body[name]:
            del body[name]  # So that it equals the same edit in format 1.
    return {name: value for name, value in body.items() if name not in DERIVED_FIELDS}


def comparable_fields(text: str) -> dict[str, Any]:
    """Return the fields in which two revisions must agree to be the same edit on two devices."""
    body = json.loads(text)
    return {**body, "updated": None, "home": None, "origin": None, "project": bool(body["project"])}


def from_body(revision: str, text: str, project: str | None) -> Memory:
    """Deserialize a memory from the body of a revision.

    `project` is passed separately because merging projects moves memories without a revision.
    """
    memory = _parse(revision, text, project)
    if memory.state is State.HELD and memory.created + HOLD_TIME <= now():
        # Holds expire on read, so that no process has to be running for it.
        return replace(memory, state=State.LIVE)
    return memory


# Each recall reads the pins and rules, and much the same candidates.
@lru_cache(maxsize=256)
def _parse(revision: str, text: str, project: str | None) -> Memory:
    body = json.loads(text)
    for name in _EXTRA_FIELDS:
        body.pop(name, None)
    provenance, proposal, corrects = body["provenance"], body["proposal"], body.get("corrects")
    body.update(
        {name: tuple(body[name]) for name in _LIST_FIELDS},
        anchors=tuple(Anchor(**each) for each in body["anchors"]),
        refs=tuple(body.get("refs", ())),
        overrides=tuple(body.get("overrides", ())),
        quote=Quote(**body["quote"]) if body.get("quote") else None,
        corrects=corrects and Correction(corrects["name"], tuple(corrects["revisions"])),
        revision=revision,
        project=project,
        state=State(body["state"]),
        trust=Trust(body["trust"]),
        kind=Kind(body["kind"]),
        importance=Importance(body["importance"]),
        created=datetime.fromisoformat(body["created"]),
        updated=datetime.fromisoformat(body["updated"]),
        expires=body["expires"] and datetime.fromisoformat(body["expires"]),
        provenance=Provenance(
            Author(provenance["author"]),
            provenance["host"],
            provenance["session"],
            provenance["device"],
            datetime.fromisoformat(provenance["time"]),
            provenance.get("branch"),
            provenance.get("folder"),
        ),
        proposal=proposal
        and Proposal(proposal["action"], proposal["target"], tuple(proposal["fields"])),
    )
    return Memory(**body)
