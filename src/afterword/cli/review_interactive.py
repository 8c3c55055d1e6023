"""Interactive review in the terminal, and the listing of review items that `review list` shares."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

import typer

from afterword.api.library import Library
from afterword.api.truth import Conflict, Contradiction, Issue, StaleMemory, memories_of
from afterword.cli.output import print_table, record_json, say, warn
from afterword.errors import InvalidInput, NotFound, Refused
from afterword.records import Memory, Trust, local_day
from afterword.text.display import counted, starts_with_title, truncate

_PROPOSAL_CHOICES = ("approve", "edit", "merge", "pin", "reject", "skip", "quit")
_CONTRADICTION_CHOICES = ("older", "newer", "both", "skip", "quit")
_STALE_CHOICES = ("accept", "edit", "forget", "skip", "quit")
_MAX_EVIDENCE = 3
_EXCERPT_LENGTH = 300


MAX_ISSUES_PER_KIND = 20
"""How many issues of each kind are listed without `--all`."""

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


def run(library: Library) -> None:
    """Prompt for a verdict on each proposal, conflict, contradiction and stale memory in turn."""
    waiting: list[Callable[[], str]] = [
        partial(_review_proposal, library, x.id) for x in library.pending()
    ]
    issues, omitted = list_issues(library)
    waiting += [partial(_review_issue, library, issue) for issue in chain(*issues.values())]
    if not waiting:
        say("Nothing is waiting for review.")
        return
    decided = 0
    for number, decide in enumerate(waiting, 1):
        say("", f"{number} of {len(waiting)}")
        verdict = decide()
        if verdict == "quit":
            break
        decided += verdict == "decided"
    undo_hint = " `afterword undo` takes back the last." if decided else ""
    say("", f"Decided on {counted(decided, 'item')}.{undo_hint}")
    if omitted:
        say(f"{omitted:,} more follow once these are settled.")


def print_proposal(library: Library, memory: Memory) -> None:
    """Print a pending memory with its effect, its evidence and similar memories."""
    (hit,) = library.describe([memory])
    title = [] if starts_with_title(hit.text, hit.title) else [hit.title]
    until = f" until {local_day(memory.expires)}" if memory.expires else ""
    rows = [
        [hit.short_id, "\n".join([*title, hit.text])],
        ["Effect", f"{library.effect_of(memory)} ({memory.track}, {memory.lifecycle}{until})"],
    ]
    for message in library.describe(library.show(memory.id).messages[-_MAX_EVIDENCE:]):
        rows.append(
            [
                "Evidence",
                f"{message.date} {message.kind}: {truncate(message.text, _EXCERPT_LENGTH)}",
            ]
        )
    for rival in library.related_memories(memory):
        rows.append(
            [
                "Conflict?" if library.truth.contradicts(memory, rival.text) else "Similar",
                f"{rival.short_id} {rival.date}: {truncate(rival.text, _EXCERPT_LENGTH)}",
            ]
        )
    print_table(["", ""], rows)


def _review_proposal(library: Library, record_id: str) -> str:
    """Prompt for a verdict on one proposal. Returns "decided", "skip" or "quit"."""
    while True:
        try:
            memory = library.awaiting_verdict(record_id)
        except (NotFound, Refused):
            say("It has been dealt with meanwhile.")
            return "skip"
        revisions = library.shown_with(memory)
        print_proposal(library, memory)
        try:
            with library.as_shown(revisions):
                if verdict := _apply_choice(library, memory, _choose(_PROPOSAL_CHOICES)):
                    return verdict
        except (InvalidInput, NotFound, Refused) as error:
            warn(str(error))


def _review_issue(library: Library, original: Issue) -> str:
    """Prompt to resolve one issue. Returns "decided", "skip" or "quit"."""
    while issue := library.truth.reload(original):
        print_issue(library, issue)
        if isinstance(issue, Conflict):
            numbers = [str(number + 1) for number in range(1 + len(issue.others))]
            choice = _choose([*numbers, "skip", "quit"], "Keep ")
        elif isinstance(issue, StaleMemory):
            choice = _choose(_STALE_CHOICES)
        else:
            choice = _choose(_CONTRADICTION_CHOICES, "Keep ")
        if choice in ("skip", "quit"):
            return choice
        try:
            with library.as_shown({x.id: x.revision for x in memories_of(issue)}):
                if isinstance(issue, Conflict):
                    kept = (issue.memory, *issue.others)[int(choice) - 1]
                    library.truth.settle(kept.id, keep=kept.revision)
                elif isinstance(issue, StaleMemory):
                    _resolve_stale(library, issue.memory, choice)
                else:
                    _resolve_contradiction(library, issue, choice)
        except (InvalidInput, NotFound, Refused) as error:
            warn(str(error))
        else:
            return "decided"
    say("It has been dealt with meanwhile.")
    return "skip"


def _resolve_stale(library: Library, memory: Memory, choice: str) -> None:
    if choice == "forget":
        library.forget(memory.id)
    elif choice == "accept":
        library.truth.accept(memory.id)
    elif library.update(memory.id, text=_ask_text("New text", memory)).status == "unchanged":
        raise InvalidInput("The text is as it was. If it still holds, accept it.")


def _resolve_contradiction(library: Library, pair: Contradiction, choice: str) -> None:
    if choice == "both":
        library.truth.keep_both(pair.newer.id, pair.older.id)
    elif choice == "older":
        library.truth.keep(pair.older.id, over=pair.newer.id)
    else:
        library.truth.keep(pair.newer.id, over=pair.older.id)


def _choose(choices: Sequence[str], prefix: str = "") -> str:
    """Prompt until the input is a prefix of a choice, and return that choice."""
    menu = prefix + ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
    while True:
        # Match the whole input, not its first letter, or "abort" would approve.
        typed = typer.prompt(menu, "s").strip().lower() or "s"
        for choice in choices:
            if choice.startswith(typed):
                return choice


def _apply_choice(library: Library, memory: Memory, choice: str) -> str | None:
    """Apply a choice to a proposal. Returns the outcome, or None to show the proposal again."""
    if choice in ("approve", "pin"):
        library.approve(memory.id, pinned=choice == "pin")
    elif choice == "reject":
        library.reject(memory.id)
    elif choice == "merge":
        if (target := _ask_target(library, memory)) is None:
            return None
        (hit,) = library.describe([target])
        say(f"{hit.short_id} says: {hit.text}", *library.truth.side_effects(target, [memory]))
        text = _ask_text("The merged text (Enter takes the proposal's)", memory)
        with library.as_shown({target.id: target.revision}):
            library.approve(memory.id, into=target.id, text=text)
    elif choice == "edit":
        edited = library.update(memory.id, text=_ask_text("New text (Enter keeps it)", memory))
        # Editing an agent's note confirms it, while a proposal still needs its verdict.
        is_confirmed = isinstance(edited.record, Memory) and edited.record.trust is Trust.CONFIRMED
        return "decided" if is_confirmed else None
    else:
        return choice
    return "decided"


def _ask_target(library: Library, memory: Memory) -> Memory | None:
    suggestion = next((rival.short_id for rival in library.related_memories(memory)), "")
    while into := typer.prompt(
        "Merge into which memory", suggestion, show_default=bool(suggestion)
    ):
        try:
            return library.active_memory(into)
        except (NotFound, Refused) as error:
            warn(str(error))
            suggestion = ""
    return None


def _ask_text(question: str, memory: Memory) -> str:
    return str(typer.prompt(question, memory.text, show_default=False))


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
    head = f"{hit.short_id} {hit.date} {hit.trust} {hit.scope} {hit.kind}"
    return [label, "\n".join([head, *title, hit.text])]
