"""A dsh-memory folder. It served every project, so its entries are personal memories."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers import parsing
from afterword.importers.items import Format, Found, Item, LeftOut
from afterword.importers.native import jsonl
from afterword.importers.parsing import Fields, word
from afterword.importers.predecessors import dsh_edges, dsh_vault
from afterword.importers.predecessors.common import id_for
from afterword.importers.predecessors.dsh_entries import Entry, entries, has_marks
from afterword.importers.predecessors.folders import harness_home
from afterword.runtime import Workspace

_FILES = {"memory": "MEMORY.md", "user": "USER.md"}
_PROPOSALS = "SUGGESTIONS.jsonl"
_MAX_BYTES = 16 * 1024 * 1024
_FROM_LOGS = "it was made from the Harness's logs, which `afterword harvest` reads"
_NOT_MEMORY = {
    "corrections.jsonl": _FROM_LOGS,
    "index.sqlite": _FROM_LOGS,
    "DREAMS.md": "it is an audit log",
    "daily": "the day logs have no project; `afterword source add` makes them searchable",
}

_Proposal = tuple[str, Fields]


def _usual_places() -> list[Path]:
    # The plugin's default ignores DSH_HOME.
    return [Path.home() / ".dsh" / "memories", harness_home() / "memories"]


def _recognizes(path: Path) -> bool:
    if not path.is_dir():
        is_entries = path.name in _FILES.values() and _recognizes(path.parent)
        return is_entries or path.name in (_PROPOSALS, dsh_vault.FILE)
    if (path / _PROPOSALS).is_file() or (path / dsh_vault.FILE).is_file():
        return True
    # Other tools have a MEMORY.md too.
    files = [path / name for name in _FILES.values() if (path / name).is_file()]
    is_in_place = path.resolve() in (each.resolve() for each in _usual_places())
    return any(is_in_place or has_marks(parsing.head(each)) for each in files)


def _read(path: Path, workspace: Workspace) -> Iterator[Item]:
    folder = path if path.is_dir() else path.parent

    def is_wanted(name: str) -> bool:
        return (folder / name).is_file() and path in (folder, folder / name)

    proposals: list[_Proposal] = []
    for each in _proposals(folder / _PROPOSALS):
        if not isinstance(each, LeftOut):
            proposals.append(each)
        elif is_wanted(_PROPOSALS):
            yield each
    kept: set[str] = set()
    # The vault comes first, so that its values are kept out of the texts.
    for name in filter(is_wanted, (dsh_vault.FILE, *_FILES.values())):
        try:
            text = parsing.read_text(folder / name, _MAX_BYTES)
        except InvalidInput as error:
            yield LeftOut(name, str(error), "failed")
            continue
        if name == dsh_vault.FILE:
            yield from dsh_vault.items(folder, text, workspace)
        else:
            kept.update(entry.wording for entry in entries(text))
            yield from _approved(folder / name, text, proposals)
    if is_wanted(_PROPOSALS):
        for place, proposal in proposals:
            yield from _proposed(place, proposal, kept if path == folder else None)
    if path == folder:
        yield from dsh_edges.items(folder.absolute())
        yield from (LeftOut(x, why) for x, why in _NOT_MEMORY.items() if (folder / x).exists())


def _proposals(path: Path) -> Iterator[_Proposal | LeftOut]:
    if not path.is_file():
        return
    for line in jsonl.read(path):
        place = f"{_PROPOSALS} {line.place}"
        if isinstance(line, LeftOut):
            yield replace(line, place=place)
            continue
        given = parsing.fields(line.row)
        words = {name: word(given.get(name)).lower() for name in ("status", "lifecycle")}
        track = word(given.get("track")).lower() or "memory"
        yield place, {**given, **words, "track": track, "content": word(given.get("content"))}


def _approved(path: Path, text: str, proposals: list[_Proposal]) -> Iterator[Item]:
    """The file lacks an entry's lifecycle and expiry, which stay with its proposal."""
    track = next(track for track, name in _FILES.items() if name == path.name)
    origins = {
        entry.wording: proposal
        for _, proposal in proposals
        if (proposal["status"], proposal["track"]) == ("confirmed", track)
        for entry in entries(proposal["content"])
    }
    for number, entry in enumerate(entries(text), 1):
        origin = origins.get(entry.wording, {"track": track})
        row = {
            "id": id_for("dsh-memory", entry.wording),
            "created": origin.get("confirmedat") or origin.get("ts") or path.stat().st_mtime,
        }
        yield _memory(f"{path.name} entry {number}", entry, origin, row)


def _proposed(place: str, proposal: Fields, kept: set[str] | None) -> Iterator[Item]:
    """`kept` has the wordings of the entries, if those were read."""
    status, track, content = proposal["status"], proposal["track"], proposal["content"]
    if status not in ("pending", "confirmed", "rejected") or track not in (*_FILES, "skill"):
        yield LeftOut(place, "the proposal has an unknown status or track", "failed")
    elif status == "rejected":
        yield LeftOut(place, "the proposal was rejected")
    elif status == "pending":
        identity = id_for(
            "dsh-memory proposal", word(proposal.get("id")), " ".join(content.split())
        )
        row = {"id": identity, "trust": "pending", "created": proposal.get("ts")}
        if track == "skill":
            named = re.search(r"(?im)^name:\s*([a-z0-9-]{1,60})", content)
            row["skill"] = named[1].lower() if named else f"procedure-{identity[:8]}"
            row["title"] = named and named[1]
        yield _memory(place, Entry(content), proposal, row)
    elif track == "skill":
        yield LeftOut(place, "an approved skill stays in the Harness's folder of skills")
    elif kept is None:
        yield LeftOut(place, f"an approved proposal comes in with {_FILES[track]}")
    elif kept.isdisjoint(entry.wording for entry in entries(content)):
        yield LeftOut(place, f"the proposal was approved, but {_FILES[track]} no longer has it")


def _memory(place: str, entry: Entry, proposal: Fields, row: dict[str, Any]) -> Item:
    try:
        marks = entry.fields()
    except InvalidInput as error:
        return LeftOut(place, str(error), "failed")
    lifecycle = proposal.get("lifecycle") or ("rule" if entry.is_rule else "stable")
    if lifecycle not in ("rule", "stable", "situational", "record"):
        return LeftOut(place, "its proposal has an unknown lifecycle", "failed")
    usual = {"memory": "fact", "user": "preference", "skill": "procedure"}[proposal["track"]]
    kind = "rule" if lifecycle == "rule" and proposal["track"] != "skill" else usual
    given = {"ref": word(proposal.get("id")), "expires": proposal.get("expires")}
    return Found(
        place, {"scope": "personal", "kind": kind, **given, **row, **marks}, past_budget=True
    )


FORMAT = Format("dsh-memory folder", _recognizes, _read, _usual_places, name="dsh-memory")
