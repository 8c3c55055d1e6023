"""The review queue, one item at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import typer

from afterword.api.library import Library
from afterword.cli import review_interactive
from afterword.cli.output import print_table, record_json, say, warn
from afterword.errors import InvalidInput, NotFound, Refused
from afterword.memory import conflicts
from afterword.memory.conflicts import Conflict
from afterword.memory.review import conflicts_with
from afterword.memory.revisions import differences
from afterword.memory.staleness import Contradiction, Stale, both_hold
from afterword.memory.supersede import consequences
from afterword.records import Memory, Trust, local_day
from afterword.text.display import counted, opens_with, shortened

_CHOICES = ("approve", "edit", "merge", "pin", "reject", "skip", "quit")
_PAIR_CHOICES = ("older", "newer", "both", "skip", "quit")
_STALE_CHOICES = ("accept", "edit", "forget", "skip", "quit")
_EVIDENCE_SHOWN = 3
_EXCERPT_LENGTH = 300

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


def walk(library: Library) -> None:
    waiting: list[Callable[[], str]] = [partial(_decide, library, x.id) for x in library.pending()]
    listed, left_out = review_interactive.listed(library)
    waiting += [partial(_settle, library, doubt) for doubt in chain(*listed.values())]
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
    way_back = " `afterword undo` takes back the last." * bool(decided)
    say("", f"Decided on {counted(decided, 'item')}.{way_back}")
    if left_out:
        say(f"{left_out:,} more follow once these are settled.")


def print_proposal(library: Library, memory: Memory) -> None:
    (hit,) = library.describe([memory])
    title = [] if opens_with(hit.text, hit.title) else [hit.title]
    until = f" until {local_day(memory.expires)}" if memory.expires else ""
    rows = [
        [hit.short_id, "\n".join([*title, hit.text])],
        ["Effect", f"{library.effect_of(memory)} ({memory.track}, {memory.lifecycle}{until})"],
    ]
    for said in library.describe(library.show(memory.id).messages[-_EVIDENCE_SHOWN:]):
        rows.append(
            ["Evidence", f"{said.date} {said.kind}: {shortened(said.text, _EXCERPT_LENGTH)}"]
        )
    for rival in library.rivals(memory):
        rows.append(
            [
                "Conflict?" if conflicts_with(memory, rival.text) else "Similar",
                f"{rival.short_id} {rival.date}: {shortened(rival.text, _EXCERPT_LENGTH)}",
            ]
        )
    print_table(["", ""], rows)


def _decide(library: Library, record_id: str) -> str:
    while True:
        try:
            memory = library.awaiting_verdict(record_id)
        except (NotFound, Refused):
            say("It has been dealt with meanwhile.")
            return "skip"
        shown = library.shown_with(memory)
        print_proposal(library, memory)
        try:
            with library.as_shown(shown):
                if verdict := _act(library, memory, _choose(_CHOICES)):
                    return verdict
        except (InvalidInput, NotFound, Refused) as error:
            warn(str(error))


def _settle(library: Library, listed: review_interactive.Doubt) -> str:
    while doubt := review_interactive.as_it_is_now(library, listed):
        review_interactive.print_doubt(library, doubt)
        if isinstance(doubt, Conflict):
            numbers = [str(number + 1) for number in range(1 + len(doubt.others))]
            choice = _choose([*numbers, "skip", "quit"], "Keep ")
        elif isinstance(doubt, Stale):
            choice = _choose(_STALE_CHOICES)
        else:
            choice = _choose(_PAIR_CHOICES, "Keep ")
        if choice in ("skip", "quit"):
            return choice
        try:
            with library.as_shown(
                {x.id: x.revision for x in review_interactive.memories_of(doubt)}
            ):
                if isinstance(doubt, Conflict):
                    kept = (doubt.memory, *doubt.others)[int(choice) - 1]
                    library.truth.settle(kept.id, keep=kept.revision)
                elif isinstance(doubt, Stale):
                    _settle_stale(library, doubt.memory, choice)
                else:
                    _settle_pair(library, doubt, choice)
        except (InvalidInput, NotFound, Refused) as error:
            warn(str(error))
        else:
            return "decided"
    say("It has been dealt with meanwhile.")
    return "skip"


def _settle_stale(library: Library, memory: Memory, choice: str) -> None:
    if choice == "forget":
        library.forget(memory.id)
    elif choice == "accept":
        library.truth.accept(memory.id)
    elif library.update(memory.id, text=_ask_text("New text", memory)).status == "unchanged":
        raise InvalidInput("The text is as it was. If it still holds, accept it.")


def _settle_pair(library: Library, pair: Contradiction, choice: str) -> None:
    if choice == "both":
        library.truth.keep_both(pair.newer.id, pair.older.id)
    elif choice == "older":
        library.truth.keep(pair.older.id, over=pair.newer.id)
    else:
        library.truth.keep(pair.newer.id, over=pair.older.id)


def _choose(choices: Sequence[str], lead: str = "") -> str:
    menu = lead + ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
    while True:
        # All that was typed must fit, or "abort" would approve.
        typed = typer.prompt(menu, "s").strip().lower() or "s"
        for choice in choices:
            if choice.startswith(typed):
                return choice


def _act(library: Library, memory: Memory, choice: str) -> str | None:
    """None shows the proposal again."""
    if choice in ("approve", "pin"):
        library.approve(memory.id, pinned=choice == "pin")
    elif choice == "reject":
        library.reject(memory.id)
    elif choice == "merge":
        if (target := _ask_target(library, memory)) is None:
            return None
        (hit,) = library.describe([target])
        say(f"{hit.short_id} says: {hit.text}", *consequences(target, [memory]))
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
    likely = next((rival.short_id for rival in library.rivals(memory)), "")
    while into := typer.prompt("Merge into which memory", likely, show_default=bool(likely)):
        try:
            with library.workspace.read() as txn:
                return txn.find_active(into)
        except (NotFound, Refused) as error:
            warn(str(error))
            likely = ""
    return None


def _ask_text(question: str, memory: Memory) -> str:
    return str(typer.prompt(question, memory.text, show_default=False))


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
        with library.workspace.read_unchecked() as txn:
            current = txn.tables.memories.get(doubt.memory.id)
            return conflicts.of(txn, current) if current else None
    listed = memories_of(doubt)
    with library.workspace.read_unchecked() as txn:
        found = [txn.tables.memories.get(memory.id) for memory in listed]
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
