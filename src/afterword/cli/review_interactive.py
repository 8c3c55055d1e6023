"""Interactive review in the terminal: prompts for a verdict on each item in turn."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain

import typer

from afterword.api.library import Library
from afterword.api.truth import Conflict, Contradiction, Issue, StaleMemory, memories_of
from afterword.cli.output import for_reader, say, warn
from afterword.cli.review_items import list_issues, print_issue, print_proposal
from afterword.errors import InvalidInput, NotFound, Refused
from afterword.records import Memory, Trust
from afterword.text.plurals import counted

_PROPOSAL_CHOICES = ("keep", "correct", "remove", "merge", "pin", "skip", "quit")
_REMOVAL_CHOICES = ("keep", "remove", "skip", "quit")
_CONTRADICTION_CHOICES = ("older", "newer", "both", "skip", "quit")
_STALE_CHOICES = ("keep", "correct", "remove", "skip", "quit")
# The commands' names for the same actions.
_SYNONYMS = {
    "approve": "keep",
    "accept": "keep",
    "edit": "correct",
    "reject": "remove",
    "forget": "remove",
}
_REMOVAL_SYNONYMS = {"approve": "remove", "reject": "keep", "forget": "remove"}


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
                if memory.asks_removal:
                    return _answer_removal(library, memory)
                if verdict := _apply_choice(library, memory, _choose(_PROPOSAL_CHOICES)):
                    return verdict
        except (InvalidInput, NotFound, Refused) as error:
            warn(for_reader(str(error)))


def _answer_removal(library: Library, request: Memory) -> str:
    """Keep and remove are about the memory, and not about the request to remove it."""
    say("An agent asks to remove this memory.")
    choice = _choose(_REMOVAL_CHOICES, synonyms=_REMOVAL_SYNONYMS)
    if choice in ("skip", "quit"):
        return choice
    (library.reject if choice == "keep" else library.approve)(request.id)
    return "decided"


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
            warn(for_reader(str(error)))
        else:
            return "decided"
    say("It has been dealt with meanwhile.")
    return "skip"


def _resolve_stale(library: Library, memory: Memory, choice: str) -> None:
    if choice == "remove":
        library.forget(memory.id)
    elif choice == "keep":
        library.truth.accept(memory.id)
    elif library.update(memory.id, text=_ask_text("New text", memory)).status == "unchanged":
        raise InvalidInput("The text is as it was. If it still holds, keep it.")


def _resolve_contradiction(library: Library, pair: Contradiction, choice: str) -> None:
    if choice == "both":
        library.truth.keep_both(pair.newer.id, pair.older.id)
    elif choice == "older":
        library.truth.keep(pair.older.id, over=pair.newer.id)
    else:
        library.truth.keep(pair.newer.id, over=pair.older.id)


def _choose(
    choices: Sequence[str], prefix: str = "", synonyms: Mapping[str, str] = _SYNONYMS
) -> str:
    """Prompt until the input is a prefix of a choice, and return that choice."""
    menu = prefix + ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
    while True:
        # Match the whole input, not its first letter, or "abort" would approve.
        typed = typer.prompt(menu, "s").strip().lower() or "s"
        for word, choice in [*zip(choices, choices, strict=True), *synonyms.items()]:
            if word.startswith(typed) and choice in choices:
                return choice


def _apply_choice(library: Library, memory: Memory, choice: str) -> str | None:
    """Apply a choice to a proposal. Returns the outcome, or None to show the proposal again."""
    if choice in ("keep", "pin"):
        library.approve(memory.id, pinned=choice == "pin")
    elif choice == "remove":
        library.reject(memory.id)
    elif choice == "merge":
        if (target := _ask_target(library, memory)) is None:
            return None
        (hit,) = library.describe([target])
        say(f"{hit.short_id} says: {hit.text}", *library.truth.side_effects(target, [memory]))
        text = _ask_text("The merged text (Enter takes the new one)", memory)
        with library.as_shown({target.id: target.revision}):
            library.approve(memory.id, into=target.id, text=text)
    elif choice == "correct":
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
            warn(for_reader(str(error)))
            suggestion = ""
    return None


def _ask_text(question: str, memory: Memory) -> str:
    return str(typer.prompt(question, memory.text, show_default=False))
