"""Lists and prints the items of the review queue, for `review` and `review list`."""

from collections.abc import Sequence

from afterword.api.library import Library
from afterword.api.truth import Conflict, Issue, StaleMemory
from afterword.cli.output import print_table, record_json
from afterword.cli.wording import trust_label
from afterword.records import Memory, local_day
from afterword.text.titles import starts_with_title, truncate

MAX_ISSUES_PER_KIND = 20
"""How many issues of each kind are listed without `--all`."""

_MAX_EVIDENCE = 3
_EXCERPT_LENGTH = 300
_CONTRADICTION_REASONS = {
    "negation": "One denies what the other says.",
    "number": "They give different numbers.",
    "choice": "They make different choices.",
}
_CONFLICT_REASONS = {
    "edits": "Devices changed this memory in different ways.",
    "cycle": "Devices put memories under each other. Settling moves this one to the top.",
    "orphan": "Another device retired or moved its parent. Settling moves it to the top.",
}
_DRIFTS = {"gone": "is gone", "changed": "has changed a lot"}


def list_issues(
    library: Library, *, everything: bool = False
) -> tuple[dict[str, Sequence[Issue]], int]:
    """Return the conflicts, contradictions and stale memories by kind, and the number omitted."""
    truth, limit = library.truth, None if everything else MAX_ISSUES_PER_KIND
    found: dict[str, Sequence[Issue]] = {
        "conflicts": truth.conflicts(),
        "contradictions": truth.contradictions(),
        "stale": truth.stale(),
    }
    omitted = 0 if everything else sum(len(group[MAX_ISSUES_PER_KIND:]) for group in found.values())
    return {name: group[:limit] for name, group in found.items()}, omitted


def print_proposal(library: Library, memory: Memory) -> None:
    """Print a pending memory with its effect, its evidence and similar memories."""
    (hit,) = library.describe([memory])
    title = [] if starts_with_title(hit.text, hit.title) else [hit.title]
    until = f" (until {local_day(memory.expires)})" if memory.expires else ""
    rows = [
        [hit.short_id, "\n".join([*title, hit.text])],
        ["If removed" if memory.asks_removal else "If kept", library.effect_of(memory) + until],
    ]
    for message in library.describe(library.show(memory.id).messages[-_MAX_EVIDENCE:]):
        is_same = message.text.split() == hit.text.split()
        said = "these very words" if is_same else truncate(message.text, _EXCERPT_LENGTH)
        rows.append(["Evidence", f"{message.date} {message.kind}: {said}"])
    for rival in library.related_memories(memory):
        rows.append(
            [
                "Conflict?" if library.truth.contradicts(memory, rival.text) else "Similar",
                f"{rival.short_id} {rival.date}: {truncate(rival.text, _EXCERPT_LENGTH)}",
            ]
        )
    print_table(["", ""], rows)


def print_issue(library: Library, issue: Issue) -> None:
    """Print a conflict, contradiction or stale memory."""
    if isinstance(issue, Conflict):
        rows = [["Conflict", _CONFLICT_REASONS[issue.reason]]]
        for number, version in enumerate((issue.memory, *issue.others), 1):
            label, text = _row(library, f"{number}: {version.revision[:8]}", version)
            changes = library.truth.differences(issue.memory, version)
            rest = [
                f"{x.field}: {x.after or 'none'}"
                for x in changes
                if x.field not in ("text", "title")
            ]
            rows.append(
                [
                    label,
                    "\n".join(
                        [text, *rest] if number > 1 else [text, f"in force, {version.state}"]
                    ),
                ]
            )
    elif isinstance(issue, StaleMemory):
        files = "\n".join(f"{each.path} {_DRIFTS[each.state]}" for each in issue.files)
        rows = [["Stale?", files], _row(library, "Memory", issue.memory)]
    else:
        rows = [
            ["Contradiction?", _CONTRADICTION_REASONS[issue.reason]],
            _row(library, "Older", issue.older),
            _row(library, "Newer", issue.newer),
        ]
        for name, kept, other in (
            ("older", issue.older, issue.newer),
            ("newer", issue.newer, issue.older),
        ):
            rows += [[f"If the {name}", each] for each in library.truth.side_effects(kept, [other])]
    print_table(["", ""], rows)


def proposal_json(library: Library, memory: Memory) -> dict[str, object]:
    rivals = library.related_memories(memory)
    conflicts = [each for each in rivals if library.truth.contradicts(memory, each.text)]
    return record_json(memory) | {
        "effect": library.effect_of(memory),
        "messages": [record_json(message) for message in library.show(memory.id).messages],
        "conflicts": conflicts,
        "similar": [each for each in rivals if each not in conflicts],
    }


def issue_json(issue: Issue) -> dict[str, object]:
    if isinstance(issue, Conflict):
        versions = [record_json(each) for each in (issue.memory, *issue.others)]
        return {"reason": issue.reason, "id": issue.memory.id, "versions": versions}
    if isinstance(issue, StaleMemory):
        return record_json(issue.memory) | {"files": issue.files}
    pair = {"older": record_json(issue.older), "newer": record_json(issue.newer)}
    return {"reason": issue.reason, **pair}


def _row(library: Library, label: str, memory: Memory) -> list[str]:
    (hit,) = library.describe([memory])
    title = [] if starts_with_title(hit.text, hit.title) else [hit.title]
    head = f"{hit.short_id} {hit.date} {trust_label(hit.trust)} {hit.scope} {hit.kind}"
    return [label, "\n".join([head, *title, hit.text])]
