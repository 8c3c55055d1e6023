"""The review queue, one proposal at a time."""

import typer

from afterword.cli.output import print_table, say, warn
from afterword.errors import InvalidInput, NotFound, Refused
from afterword.library import Library
from afterword.records import Memory, Trust, local_day
from afterword.text.display import counted, opens_with, shortened

_CHOICES = "[a]pprove, [e]dit, [m]erge, [p]in, [r]eject, [s]kip, [q]uit"
_EVIDENCE_SHOWN = 3
_EXCERPT_LENGTH = 300


def walk(library: Library) -> None:
    waiting = library.pending()
    if not waiting:
        say("Nothing is waiting for review.")
        return
    decided = 0
    for number, listed in enumerate(waiting, 1):
        say("", f"{number} of {len(waiting)}")
        verdict = _decide(library, listed.id)
        if verdict == "quit":
            break
        decided += verdict == "decided"
    say("", f"Decided on {counted(decided, 'proposal')}. `afterword undo` takes back the last.")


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
                "Conflict?",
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
            return "skipped"
        print_proposal(library, memory)
        try:
            if verdict := _act(library, memory, typer.prompt(_CHOICES, "s").strip().lower()[:1]):
                return verdict
        except (InvalidInput, NotFound, Refused) as error:
            warn(str(error))


def _act(library: Library, memory: Memory, key: str) -> str | None:
    """None shows the proposal again."""
    if key in ("a", "p"):
        library.approve(memory.id, pinned=key == "p")
    elif key == "r":
        library.reject(memory.id)
    elif key == "m":
        rivals = library.rivals(memory)
        into = typer.prompt("Merge into which memory", rivals[0].short_id if rivals else None)
        text = typer.prompt(
            "The merged text (Enter takes the proposal's)", memory.text, show_default=False
        )
        library.approve(memory.id, into=into, text=text)
    elif key == "e":
        text = typer.prompt("New text (Enter keeps it)", memory.text, show_default=False)
        edited = library.update(memory.id, text=text).record
        # Editing an agent's note confirms it, while a proposal still needs its verdict.
        return "decided" if isinstance(edited, Memory) and edited.trust is Trust.CONFIRMED else None
    else:
        return {"s": "skipped", "q": "quit"}.get(key)
    return "decided"
