"""Serialization of memories (as revision log bodies) and of message metadata."""

import json
from dataclasses import asdict
from datetime import datetime
from functools import cache
from typing import Any, get_args, get_type_hints

from afterword.records import (
    DERIVED_FIELDS,
    HOLD_TIME,
    Action,
    Anchor,
    Author,
    Importance,
    Kind,
    Memory,
    MessageMetadata,
    Proposal,
    Provenance,
    State,
    Trust,
    now,
)

_LIST_FIELDS = ("tags", "triggers", "settled", "merges", "evidence")
_EXTRA_FIELDS = ("home", "barred", "origin")
"""Body fields that `Memory` lacks: pre-merge project, a purge's tombstones, import `Origin`."""


def to_body(memory: Memory) -> dict[str, Any]:
    """Serialize a memory as the body of a revision, without its derived fields."""
    body = asdict(memory)
    if not memory.overrides:
        del body["overrides"]  # So that it equals the same edit in format 1.
    return {name: value for name, value in body.items() if name not in DERIVED_FIELDS}


def comparable_fields(text: str) -> dict[str, Any]:
    """Return the fields in which two revisions must agree to be the same edit on two devices."""
    body = json.loads(text)
    return {**body, "updated": None, "home": None, "origin": None, "project": bool(body["project"])}


def from_body(revision: str, text: str, project: str | None) -> Memory:
    """Deserialize a memory from the body of a revision.

    `project` is passed separately because merging projects moves memories without a revision.
    """
    body = json.loads(text)
    for name in _EXTRA_FIELDS:
        body.pop(name, None)
    provenance, proposal = body["provenance"], body["proposal"]
    created, state = datetime.fromisoformat(body["created"]), State(body["state"])
    if state is State.HELD and created + HOLD_TIME <= now():
        # Holds expire on read, so that no process has to be running for it.
        state = State.LIVE
    body.update(
        {name: tuple(body[name]) for name in _LIST_FIELDS},
        anchors=tuple(Anchor(**each) for each in body["anchors"]),
        refs=tuple(body.get("refs", ())),
        overrides=tuple(body.get("overrides", ())),
        revision=revision,
        project=project,
        state=state,
        trust=Trust(body["trust"]),
        kind=Kind(body["kind"]),
        importance=Importance(body["importance"]),
        created=created,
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


def metadata_to_json(metadata: MessageMetadata | None) -> str | None:
    """Serialize message metadata, omitting fields at their default (most of them)."""
    if metadata is None:
        return None
    fields = {**vars(metadata), "actions": [list(vars(x).values()) for x in metadata.actions]}
    return json.dumps({name: x for name, x in fields.items() if x}, ensure_ascii=False)


def metadata_from_json(text: str | None) -> MessageMetadata | None:
    if text is None:
        return None
    fields = json.loads(text)
    fields["actions"] = tuple(Action(*each) for each in fields.get("actions", ()))
    return MessageMetadata(**fields)


def metadata_from_dict(value: object) -> MessageMetadata | None:
    """Validate and parse metadata in `asdict` form, from an export or a sync batch.

    Raises ValueError.
    """
    if value is None:
        return None
    if not isinstance(value, dict):
        raise ValueError("its metadata is not an object")
    try:
        actions = tuple(Action(**each) for each in value.get("actions") or ())
        metadata = MessageMetadata(**{**value, "actions": actions})
    except TypeError:
        raise ValueError("its metadata has other fields than expected") from None
    flags = metadata.opens_turn, metadata.is_scripted, metadata.is_rewound, metadata.follows_gap
    if not (
        all(isinstance(each, bool) for each in flags)
        and all(isinstance(each, str | None) for each in (metadata.branch, metadata.folder))
        and all(map(_is_valid_action, actions))
    ):
        raise ValueError("its metadata has a value of the wrong kind")
    return metadata


def _is_valid_action(action: Action) -> bool:
    kinds, outcomes = _action_choices()
    has_texts = isinstance(action.text, str) and isinstance(action.error, str)
    return has_texts and action.kind in kinds and action.outcome in outcomes


@cache
def _action_choices() -> tuple[tuple[str, ...], tuple[str, ...]]:
    types = get_type_hints(Action)
    return get_args(types["kind"]), get_args(types["outcome"])
