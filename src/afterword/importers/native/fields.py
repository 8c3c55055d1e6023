"""Reads the fields of a line of the native format."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers.native import project_refs
from afterword.memory.permissions import require_own_project
from afterword.memory.validation import (
    FIELD_NAMES,
    MAX_TEXT_BYTES,
    MAX_TITLE_CHARACTERS,
    checked,
    choice,
    label,
)
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Author, Importance, Memory, Proposal, Scope, State, Trust
from afterword.text.display import shortened, well_formed
from afterword.text.secrets import redact
from afterword.text.timestamps import parse_time

ID = "[0-9a-f]{32}"
_SETTLED = "[0-9a-f]{16}"
_LINKS = ("parent", "supersedes", "merges")

Row = Mapping[str, Any]


def lowered(given: object) -> Row:
    """An object's filled fields, under keys in lower case."""
    items = given.items() if isinstance(given, Mapping) else ()
    return {name.strip().lower(): value for name, value in items if value not in ("", None)}


def memory(txn: WriteTransaction, row: Row) -> tuple[Memory, dict[str, Any]]:
    """Checked and without secrets: the memory, and apart from it the fields that name others."""

    def redacted(value: Any) -> Any:
        return txn.tables.screens.redact(value) if isinstance(value, str) else value

    given = {name: redacted(row[name]) for name in row.keys() & FIELD_NAMES}
    given |= {name: [*map(redacted, x)] for name, x in given.items() if isinstance(x, list)}
    if has_long_title(given):
        given |= _with_title_in_text(given["title"], given.get("text"))
    fields = checked({**given, "text": given.get("text") or ""}, redacting=True)
    links = {name: fields.pop(name, None) for name in _LINKS}
    links["overrides"] = checked({"merges": row.get("overrides")}).get("merges")
    links["superseded_by"] = optional(row, "superseded_by")
    return _built(txn, row, fields), {name: value for name, value in links.items() if value}


def has_long_title(row: Row) -> bool:
    title = row.get("title")
    return isinstance(title, str) and len(" ".join(title.split())) > MAX_TITLE_CHARACTERS


def _with_title_in_text(title: str, text: object) -> dict[str, object]:
    # Before it is cut, since half of a secret would not be recognized.
    whole = " ".join(redact(well_formed(title)).split())
    if isinstance(text, str) and whole not in " ".join(text.split()):
        joined = f"{whole}\n\n{well_formed(text)}"
        text = joined if len(joined.encode()) <= MAX_TEXT_BYTES else text
    return {"title": shortened(whole, MAX_TITLE_CHARACTERS), "text": text}


def _built(txn: WriteTransaction, row: Row, fields: dict[str, Any]) -> Memory:
    scope = choice(Scope, "scope", row.get("scope") or Scope.PROJECT)
    is_personal = fields.pop("personal", False) or scope is Scope.PERSONAL
    trust = choice(Trust, "trust", row.get("trust") or Trust.CONFIRMED)
    if trust in (Trust.HISTORY, Trust.EXTERNAL):
        raise InvalidInput("a memory's trust is confirmed, agent or pending")
    state = choice(State, "state", row.get("state") or State.LIVE)
    if state in (State.PURGED, State.APPLIED):
        raise InvalidInput(f"a memory that was {state} cannot be imported")
    draft = txn.draft(fields["text"])
    dates = [row.get(name) for name in ("created", "time", "date", "updated")]
    created = parse_time(next(filter(None, dates), draft.created), "created")
    built = replace(
        draft,
        **{**fields, "title": fields.get("title") or draft.title},
        project=None if is_personal else project(txn, row),
        task=None if is_personal else optional(row, "task") or draft.task,
        trust=trust,
        state=State.LIVE if state is State.HELD else state,
        created=created,
        updated=parse_time(row.get("updated") or created, "updated"),
        evidence=(),
        refs=_refs(row),
        skill=skill
        if re.fullmatch("[a-z0-9-]{1,60}", skill := str(row.get("skill", "")))
        else None,
        score=row["score"] if trust is Trust.PENDING and type(row.get("score")) is float else None,
    )
    if txn.caller.is_agent:
        trust = Trust.AGENT if trust is Trust.CONFIRMED else trust
        task = None if is_personal else draft.task
        # An agent's important memory needs a parent, which a file cannot be trusted to bring.
        return replace(built, trust=trust, importance=Importance.NORMAL, task=task)
    if is_personal and (origin := row.get("derived_from")):
        built = replace(built, derived_from=project(txn, {"project": origin}))
    if isinstance(marks := row.get("settled"), list):
        built = replace(
            built, settled=tuple(x for x in map(str, marks) if re.fullmatch(_SETTLED, x))
        )
    # Where the import is run says nothing about where it holds.
    provenance = replace(draft.provenance, branch=None, folder=None)
    if origin := lowered(row.get("provenance")):
        provenance = replace(
            provenance,
            branch=optional(origin, "branch"),
            folder=optional(origin, "folder"),
            author=choice(Author, "author", origin.get("author") or Author.PERSON),
            time=parse_time(origin.get("time") or created, "provenance time"),
            host=optional(origin, "host") or draft.provenance.host,
            session=optional(origin, "session"),
            device=optional(origin, "device") or draft.provenance.device,
        )
    elif trust is Trust.AGENT:
        provenance = replace(provenance, author=Author.AGENT)
    return replace(built, provenance=provenance)


def _refs(row: Row) -> tuple[str, ...]:
    if not isinstance(given := row.get("refs", []), list):
        raise InvalidInput("refs must be a list of texts")
    return tuple(redact(ref, is_id=True) for each in given if (ref := label("refs", each)))


def project(txn: WriteTransaction, row: Row) -> str:
    """This project, unless the line is from an export of a whole library, which names its own."""
    other = lowered(row.get("project"))
    assert txn.view.project is not None
    if not other:
        return txn.view.project
    known = str(other.get("id"))
    if not re.fullmatch(ID, known):
        raise InvalidInput("project has no id")
    known = project_refs.find(txn, known, other) or known
    is_own = txn.tables.projects.leader(known) == txn.view.project
    require_own_project(txn.caller, is_own=is_own)
    return project_refs.adopt(txn, known, optional(other, "name") or known[:8], other)


def proposal(row: Row, pending: Memory) -> Proposal | None:
    given = lowered(row.get("proposal"))
    if not given or pending.trust is not Trust.PENDING:
        return None
    action, names = given.get("action"), given.get("fields") or []
    allowed = (FIELD_NAMES - {"personal"}) | {"project", "task"}
    is_known = isinstance(names, list) and all(isinstance(x, str) and x in allowed for x in names)
    if action not in ("update", "forget", "restore") or not is_known:
        raise InvalidInput("the proposal has an unknown action or field")
    return Proposal(action, well_formed(str(given.get("target"))), tuple(names))


def optional(row: Row, name: str) -> str | None:
    text = None if row.get(name) is None else label(name, row[name])
    return text and redact(text, is_id=True)
