"""Conflicts, contradictions and stale memories in the review queue."""

from collections.abc import Sequence
from dataclasses import replace

from afterword.cli.output import print_table, record_json
from afterword.library import Library
from afterword.memory import conflicts
from afterword.memory.conflicts import Conflict
from afterword.memory.doubts import Contradiction, Stale, both_hold
from afterword.memory.revisions import differences
from afterword.memory.succession import consequences
from afterword.records import Memory
from afterword.text.display import opens_with

Doubt = Conflict | Contradiction | Stale

SHOWN = 20
"""Of each kind, unless all are asked for."""

_REASONS = {
    "negation": "One denies what the other says.",
    "number": "They give different numbers.",
    "choice": "They make different choices.",
}
_CONFLICTS = {
    "edits": "Devices changed this memory in different ways.",
    "cycle": "Devices put memories under each other. Settling moves this one to the top.",
    "orphan": "Another device retired or moved its parent. Settling moves it to the top.",
}
_DRIFTS = {"gone": "is gone", "changed": "has changed a lot"}


def listed(library: Library, *, everything: bool = False) -> tuple[dict[str, Sequence[Doubt]], int]:
    """Each kind by its name, and how many were left out."""
    truth, most = library.truth, None if everything else SHOWN
    found: dict[str, Sequence[Doubt]] = {
        "conflicts": truth.conflicts(),
        "contradictions": truth.contradictions(),
        "stale": truth.stale(),
    }
    left_out = 0 if everything else sum(len(some[SHOWN:]) for some in found.values())
    return {name: some[:most] for name, some in found.items()}, left_out


def print_doubt(library: Library, doubt: Doubt) -> None:
    if isinstance(doubt, Conflict):
        rows = [["Conflict", _CONFLICTS[doubt.reason]]]
        for number, version in enumerate((doubt.memory, *doubt.others), 1):
            label, words = _row(library, f"{number}: {version.revision[:8]}", version)
            found = differences(doubt.memory, version)
            rest = [
                f"{x.field}: {x.after or 'none'}" for x in found if x.field not in ("text", "title")
            ]
            rows.append(
                [
                    label,
                    "\n".join(
                        [words, *rest] if number > 1 else [words, f"in force, {version.state}"]
                    ),
                ]
            )
    elif isinstance(doubt, Stale):
        files = "\n".join(f"{each.path} {_DRIFTS[each.state]}" for each in doubt.files)
        rows = [["Stale?", files], _row(library, "Memory", doubt.memory)]
    else:
        rows = [
            ["Contradiction?", _REASONS[doubt.reason]],
            _row(library, "Older", doubt.older),
            _row(library, "Newer", doubt.newer),
        ]
        for name, kept, other in (
            ("older", doubt.older, doubt.newer),
            ("newer", doubt.newer, doubt.older),
        ):
            rows += [[f"If the {name}", each] for each in consequences(kept, [other])]
    print_table(["", ""], rows)


def doubt_json(doubt: Doubt) -> dict[str, object]:
    if isinstance(doubt, Conflict):
        versions = [record_json(each) for each in (doubt.memory, *doubt.others)]
        return {"reason": doubt.reason, "id": doubt.memory.id, "versions": versions}
    if isinstance(doubt, Stale):
        return record_json(doubt.memory) | {"files": doubt.files}
    pair = {"older": record_json(doubt.older), "newer": record_json(doubt.newer)}
    return {"reason": doubt.reason, **pair}


def memories_of(doubt: Doubt) -> list[Memory]:
    return [doubt.older, doubt.newer] if isinstance(doubt, Contradiction) else [doubt.memory]


def as_it_is_now(library: Library, doubt: Doubt) -> Doubt | None:
    """None once another verdict has retired or reworded one of its memories."""
    if isinstance(doubt, Conflict):
        with library.workspace.inspecting() as access:
            current = access.tables.memories.get(doubt.memory.id)
            return conflicts.of(access, current) if current else None
    listed = memories_of(doubt)
    with library.workspace.inspecting() as access:
        found = [access.tables.memories.get(memory.id) for memory in listed]
    same = [
        x for x, was in zip(found, listed, strict=True) if x and x.is_active and x.text == was.text
    ]
    if len(same) < len(listed):
        return None
    if isinstance(doubt, Stale):
        return replace(doubt, memory=same[0])
    return None if both_hold(*same) else replace(doubt, older=same[0], newer=same[1])


def _row(library: Library, label: str, memory: Memory) -> list[str]:
    (hit,) = library.describe([memory])
    title = [] if opens_with(hit.text, hit.title) else [hit.title]
    head = f"{hit.short_id} {hit.date} {hit.trust} {hit.scope} {hit.kind}"
    return [label, "\n".join([head, *title, hit.text])]
