"""Parses and validates the fields of a row of the native format."""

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
    parse_choice,
    parse_label,
    validate_fields,
)
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import (
    Author,
    Correction,
    Importance,
    Memory,
    Proposal,
    Quote,
    Scope,
    State,
    Trust,
)
from afterword.text.date_formats import parse_time
from afterword.text.escaping import replace_invalid_characters
from afterword.text.secrets import redact
from afterword.text.titles import truncate

ID_PATTERN = "[0-9a-f]{32}"
_SETTLED_FINGERPRINT = "[0-9a-f]{16}"
_LINKS = ("parent", "supersedes", "merges")

Row = Mapping[str, Any]


def normalize_keys(raw: object) -> Row:
    """Return an object's non-empty fields, with lower-case keys."""
    items = raw.items() if isinstance(raw, Mapping) else ()
    return {name.strip().lower(): value for name, value in items if value not in ("", None)}


def parse_memory(txn: WriteTransaction, row: Row) -> tuple[Memory, dict[str, Any]]:
    """Parse, validate and redact a memory. Returns it and, separately, its references."""

    def redacted(value: Any) -> Any:
        return txn.tables.blocklist.redact(value) if isinstance(value, str) else value

    values = {name: redacted(row[name]) for name in row.keys() & FIELD_NAMES}
    values |= {name: [*map(redacted, x)] for name, x in values.items() if isinstance(x, list)}
    if has_long_title(values):
        values |= _with_title_in_text(values["title"], values.get("text"))
    fields = validate_fields({**values, "text": values.get("text") or ""}, redacting=True)
    links = {name: fields.pop(name, None) for name in _LINKS}
    links["overrides"] = validate_fields({"merges": row.get("overrides")}).get("merges")
    links["superseded_by"] = optional_label(row, "superseded_by")
    return _build_memory(txn, row, fields), {name: value for name, value in links.items() if value}


def has_long_title(row: Row) -> bool:
    title = row.get("title")
    return isinstance(title, str) and len(" ".join(title.split())) > MAX_TITLE_CHARACTERS


def _with_title_in_text(title: str, text: object) -> dict[str, object]:
    """Truncate a long title, and prepend the full title to the text if it fits."""
    # Redact before truncating, since part of a secret would not be recognized.
    full_title = " ".join(redact(replace_invalid_characters(title)).split())
    if isinstance(text, str) and full_title not in " ".join(text.split()):
        joined = f"{full_title}\n\n{replace_invalid_characters(text)}"
        text = joined if len(joined.encode()) <= MAX_TEXT_BYTES else text
    return {"title": truncate(full_title, MAX_TITLE_CHARACTERS), "text": text}


def _build_memory(txn: WriteTransaction, row: Row, fields: dict[str, Any]) -> Memory:
    scope = parse_choice(Scope, "scope", row.get("scope") or Scope.PROJECT)
    is_personal = fields.pop("personal", False) or scope is Scope.PERSONAL
    trust = parse_choice(Trust, "trust", row.get("trust") or Trust.CONFIRMED)
    if trust in (Trust.HISTORY, Trust.EXTERNAL):
        raise InvalidInput("a memory's trust is confirmed, agent or pending")
    state = parse_choice(State, "state", row.get("state") or State.LIVE)
    if state in (State.PURGED, State.APPLIED):
        raise InvalidInput(f"a memory that was {state} cannot be imported")
    draft = txn.draft(fields["text"])
    dates = [row.get(name) for name in ("created", "time", "date", "updated")]
    created = parse_time(next(filter(None, dates), draft.created), "created")
    built = replace(
        draft,
        **{**fields, "title": fields.get("title") or draft.title},
        project=None if is_personal else resolve_project(txn, row),
        task=None if is_personal else optional_label(row, "task") or draft.task,
        trust=trust,
        state=State.LIVE if state is State.HELD else state,
        created=created,
        updated=parse_time(row.get("updated") or created, "updated"),
        evidence=(),
        refs=_parse_refs(row),
        skill=skill
        if re.fullmatch("[a-z0-9-]{1,60}", skill := str(row.get("skill", "")))
        else None,
        score=row["score"] if trust is Trust.PENDING and type(row.get("score")) is float else None,
    )
    if txn.caller.is_agent:
        trust = Trust.AGENT if trust is Trust.CONFIRMED else trust
        task = None if is_personal else draft.task
        # An agent's important memory needs a parent, which the file may not provide.
        return replace(built, trust=trust, importance=Importance.NORMAL, task=task)
    if is_personal and (origin := row.get("derived_from")):
        built = replace(built, derived_from=resolve_project(txn, {"project": origin}))
    if isinstance(words := (quote := normalize_keys(row.get("quote"))).get("text"), str):
        words = txn.tables.blocklist.redact(redact(replace_invalid_characters(words)))
        built = replace(built, quote=Quote(words[:MAX_TEXT_BYTES], quote.get("is_typed") is True))
    if not is_personal and trust is Trust.CONFIRMED:
        built = replace(built, corrects=_parse_correction(normalize_keys(row.get("corrects"))))
    if isinstance(fingerprints := row.get("settled"), list):
        built = replace(
            built,
            settled=tuple(
                x for x in map(str, fingerprints) if re.fullmatch(_SETTLED_FINGERPRINT, x)
            ),
        )
    # The branch and folder in which the import runs say nothing about where the memory applies.
    provenance = replace(draft.provenance, branch=None, folder=None)
    if origin := normalize_keys(row.get("provenance")):
        provenance = replace(
            provenance,
            branch=optional_label(origin, "branch"),
            folder=optional_label(origin, "folder"),
            author=parse_choice(Author, "author", origin.get("author") or Author.PERSON),
            time=parse_time(origin.get("time") or created, "provenance time"),
            host=optional_label(origin, "host") or draft.provenance.host,
            session=optional_label(origin, "session"),
            device=optional_label(origin, "device") or draft.provenance.device,
        )
    elif trust is Trust.AGENT:
        provenance = replace(provenance, author=Author.AGENT)
    return replace(built, provenance=provenance)


def _parse_correction(row: Row) -> Correction | None:
    name, hashes = str(row.get("name")), row.get("revisions")
    if not (re.fullmatch(ID_PATTERN, name) and isinstance(hashes, list)):
        return None
    return Correction(name, tuple(x for x in map(str, hashes) if re.fullmatch("[0-9a-f]{64}", x)))


def _parse_refs(row: Row) -> tuple[str, ...]:
    if not isinstance(values := row.get("refs", []), list):
        raise InvalidInput("refs must be a list of texts")
    return tuple(redact(ref, is_id=True) for each in values if (ref := parse_label("refs", each)))


def resolve_project(txn: WriteTransaction, row: Row) -> str:
    """Return the id of the row's project, creating the project if necessary.

    That is the current one, unless the row is from a whole-library export and names its own.
    """
    ref = normalize_keys(row.get("project"))
    assert txn.view.project is not None
    if not ref:
        return txn.view.project
    project_id = str(ref.get("id"))
    if not re.fullmatch(ID_PATTERN, project_id):
        raise InvalidInput("project has no id")
    project_id = project_refs.find(txn, project_id, ref) or project_id
    is_own = txn.tables.projects.leader(project_id) == txn.view.project
    require_own_project(txn.caller, is_own=is_own)
    return project_refs.ensure_project(
        txn, project_id, optional_label(ref, "name") or project_id[:8], ref
    )


def parse_proposal(row: Row, pending: Memory) -> Proposal | None:
    """Parse the proposal of a pending memory, if it has one."""
    values = normalize_keys(row.get("proposal"))
    if not values or pending.trust is not Trust.PENDING:
        return None
    action, names = values.get("action"), values.get("fields") or []
    allowed = (FIELD_NAMES - {"personal"}) | {"project", "task"}
    is_known = isinstance(names, list) and all(isinstance(x, str) and x in allowed for x in names)
    if action not in ("update", "forget", "restore") or not is_known:
        raise InvalidInput("the proposal has an unknown action or field")
    return Proposal(action, replace_invalid_characters(str(values.get("target"))), tuple(names))


def optional_label(row: Row, name: str) -> str | None:
    """Return an optional label field, validated and redacted."""
    text = None if row.get(name) is None else parse_label(name, row[name])
    return text and redact(text, is_id=True)
