"""Placeholder bodies for a memory's lost revision, from its `memories` row and what is left."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from afterword.records import Author, Kind, Memory, Provenance, State, Trust
from afterword.store.memory_codec import to_body
from afterword.store.salvage.record_layout import Row
from afterword.text.titles import title_for

_TEXT = r'"text": ("(?:[^"\\]|\\.)*")'


def tombstone(memory_id: str, head: Row, time: datetime) -> Row:
    """Return the body of a purge. `head` is empty if that row is lost too."""
    memory = replace(_empty_memory(memory_id, head, time), state=State.PURGED)
    return {**to_body(memory), "home": head.get("home"), "barred": []}


def with_text(text: str, head: Row, time: datetime) -> Row:
    """Return a body with the recovered text and the fields of `head`."""
    memory = replace(_empty_memory(head["id"], head, time), title=title_for(text), text=text)
    return as_head(to_body(memory), head)


def as_head(body: Row, head: Row) -> Row:
    """Return `body`, with the fields that decide where and whether it is recalled from `head`."""
    names = ("state", "trust", "kind", "parent", "task", "project", "home")
    is_rule = head["kind"] == Kind.RULE
    return {
        **body,
        **{name: head[name] for name in names},
        "pinned": bool(head["standing"]) and (body["pinned"] or not is_rule),
        "expires": head["expires"] and datetime.fromtimestamp(head["expires"], UTC),
    }


def texts_in(damaged_body: str) -> Iterator[str]:
    """Yield each `text` value that can still be parsed from a damaged JSON body."""
    for quoted in re.findall(_TEXT, damaged_body):
        with suppress(ValueError):
            yield json.loads(quoted)


def _empty_memory(memory_id: str, head: Row, time: datetime) -> Memory:
    created = datetime.fromtimestamp(head["created"], UTC) if head else time
    trust = Trust(head.get("trust", Trust.CONFIRMED))
    author = Author.PERSON if trust is Trust.CONFIRMED else Author.AGENT
    return Memory(
        id=memory_id,
        title="",
        text="",
        trust=trust,
        project=head.get("project"),
        provenance=Provenance(author, "unknown", None, "", created),
        created=created,
        updated=time,
    )
