"""Importer for a dsh-memory folder. It served all projects, so its entries become personal."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers import parsing
from afterword.importers.formats.dsh_memory import edges, vault
from afterword.importers.formats.dsh_memory.entries import DshEntry, has_markup, split_entries
from afterword.importers.idempotency import stable_id
from afterword.importers.items import Format, ImportIssue, Item, ParsedRow
from afterword.importers.native import jsonl
from afterword.importers.parsing import Fields, as_text
from afterword.importers.project_folders import harness_home
from afterword.runtime.workspace import Workspace

_FILES = {"memory": "MEMORY.md", "user": "USER.md"}
_PROPOSALS = "SUGGESTIONS.jsonl"
_MAX_BYTES = 16 * 1024 * 1024
_FROM_LOGS = "it was made from the Harness's logs, which `afterword harvest` reads"
_SKIP_REASONS = {
    "corrections.jsonl": _FROM_LOGS,
    "index.sqlite": _FROM_LOGS,
    "DREAMS.md": "it is an audit log",
    "daily": "the day logs have no project; `afterword source add` makes them searchable",
}

_Proposal = tuple[str, Fields]


def _default_paths() -> list[Path]:
    # The plugin's default ignores DSH_HOME.
    return [Path.home() / ".dsh" / "memories", harness_home() / "memories"]


def _recognizes(path: Path) -> bool:
    if not path.is_dir():
        is_entries = path.name in _FILES.values() and _recognizes(path.parent)
        return is_entries or path.name in (_PROPOSALS, vault.FILE)
    if (path / _PROPOSALS).is_file() or (path / vault.FILE).is_file():
        return True
    # Other tools have a MEMORY.md too.
    files = [path / name for name in _FILES.values() if (path / name).is_file()]
    is_default_path = path.resolve() in (each.resolve() for each in _default_paths())
    return any(is_default_path or has_markup(parsing.read_head(each)) for each in files)


def _read(path: Path, workspace: Workspace) -> Iterator[Item]:
    folder = path if path.is_dir() else path.parent

    def is_selected(name: str) -> bool:
        return (folder / name).is_file() and path in (folder, folder / name)

    proposals: list[_Proposal] = []
    for each in _read_proposals(folder / _PROPOSALS):
        if not isinstance(each, ImportIssue):
            proposals.append(each)
        elif is_selected(_PROPOSALS):
            yield each
    entry_texts: set[str] = set()
    # The vault comes first, so that its values are redacted from the texts.
    for name in filter(is_selected, (vault.FILE, *_FILES.values())):
        try:
            text = parsing.read_text(folder / name, _MAX_BYTES)
        except InvalidInput as error:
            yield ImportIssue(name, str(error), "failed")
            continue
        if name == vault.FILE:
            yield from vault.items(folder, text, workspace)
        else:
            entry_texts.update(entry.normalized_text for entry in split_entries(text))
            yield from _entry_items(folder / name, text, proposals)
    if is_selected(_PROPOSALS):
        for position, proposal in proposals:
            yield from _proposal_items(position, proposal, entry_texts if path == folder else None)
    if path == folder:
        yield from edges.items(folder.absolute())
        yield from (
            ImportIssue(x, reason) for x, reason in _SKIP_REASONS.items() if (folder / x).exists()
        )


def _read_proposals(path: Path) -> Iterator[_Proposal | ImportIssue]:
    if not path.is_file():
        return
    for line in jsonl.read(path):
        position = f"{_PROPOSALS} {line.position}"
        if isinstance(line, ImportIssue):
            yield replace(line, position=position)
            continue
        record = parsing.normalize_fields(line.row)
        states = {name: as_text(record.get(name)).lower() for name in ("status", "lifecycle")}
        track = as_text(record.get("track")).lower() or "memory"
        yield (
            position,
            {**record, **states, "track": track, "content": as_text(record.get("content"))},
        )


def _entry_items(path: Path, text: str, proposals: list[_Proposal]) -> Iterator[Item]:
    """Yield the entries of a memory file, with the lifecycle and expiry from their proposals."""
    track = next(track for track, name in _FILES.items() if name == path.name)
    origins = {
        entry.normalized_text: proposal
        for _, proposal in proposals
        if (proposal["status"], proposal["track"]) == ("confirmed", track)
        for entry in split_entries(proposal["content"])
    }
    for number, entry in enumerate(split_entries(text), 1):
        origin = origins.get(entry.normalized_text, {"track": track})
        row = {
            "id": stable_id("dsh-memory", entry.normalized_text),
            "created": origin.get("confirmedat") or origin.get("ts") or path.stat().st_mtime,
        }
        yield _memory(f"{path.name} entry {number}", entry, origin, row)


def _proposal_items(
    position: str, proposal: Fields, entry_texts: set[str] | None
) -> Iterator[Item]:
    """Yield a pending proposal as a memory, or else the reason for skipping it, if any.

    `entry_texts` has the entries' normalized texts, or is None if the entries were not read.
    """
    status, track, content = proposal["status"], proposal["track"], proposal["content"]
    if status not in ("pending", "confirmed", "rejected") or track not in (*_FILES, "skill"):
        yield ImportIssue(position, "the proposal has an unknown status or track", "failed")
    elif status == "rejected":
        yield ImportIssue(position, "the proposal was rejected")
    elif status == "pending":
        memory_id = stable_id(
            "dsh-memory proposal", as_text(proposal.get("id")), " ".join(content.split())
        )
        row = {"id": memory_id, "trust": "pending", "created": proposal.get("ts")}
        if track == "skill":
            name_match = re.search(r"(?im)^name:\s*([a-z0-9-]{1,60})", content)
            row["skill"] = name_match[1].lower() if name_match else f"procedure-{memory_id[:8]}"
            row["title"] = name_match and name_match[1]
        yield _memory(position, DshEntry(content), proposal, row)
    elif track == "skill":
        yield ImportIssue(position, "an approved skill stays in the Harness's folder of skills")
    elif entry_texts is None:
        yield ImportIssue(position, f"an approved proposal comes in with {_FILES[track]}")
    elif entry_texts.isdisjoint(entry.normalized_text for entry in split_entries(content)):
        yield ImportIssue(
            position, f"the proposal was approved, but {_FILES[track]} no longer has it"
        )


def _memory(position: str, entry: DshEntry, proposal: Fields, row: dict[str, Any]) -> Item:
    try:
        entry_fields = entry.fields()
    except InvalidInput as error:
        return ImportIssue(position, str(error), "failed")
    lifecycle = proposal.get("lifecycle") or ("rule" if entry.is_rule else "stable")
    if lifecycle not in ("rule", "stable", "situational", "record"):
        return ImportIssue(position, "its proposal has an unknown lifecycle", "failed")
    default_kind = {"memory": "fact", "user": "preference", "skill": "procedure"}[proposal["track"]]
    kind = "rule" if lifecycle == "rule" and proposal["track"] != "skill" else default_kind
    proposal_fields = {"ref": as_text(proposal.get("id")), "expires": proposal.get("expires")}
    return ParsedRow(
        position,
        {"scope": "personal", "kind": kind, **proposal_fields, **row, **entry_fields},
        may_exceed_budget=True,
    )


FORMAT = Format(
    "dsh-memory folder", _recognizes, _read, _default_paths, name="dsh-memory", order=40
)
