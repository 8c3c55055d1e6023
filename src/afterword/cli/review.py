"""The `review` commands: list the review queue and give verdicts non-interactively."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Annotated

import typer

from afterword.api.library import Library
from afterword.cli import review_interactive
from afterword.cli.common import AsJson, RecordId, open_library
from afterword.cli.output import print_json, record_json, say
from afterword.cli.review_items import (
    issue_json,
    list_issues,
    print_issue,
    print_proposal,
    proposal_json,
)
from afterword.cli.wording import removal_steps, state_label
from afterword.records import Kind, Memory

commands = typer.Typer(
    help="Keep, correct or remove what is unreviewed, contradictory or out of date."
)

Revisions = Annotated[
    list[str] | None,
    typer.Option(
        "--revision", help="Only if it still has this revision. Give one for each id, in order."
    ),
]


@commands.callback(invoke_without_command=True)
def review(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is not None:
        return
    if as_json or not sys.stdin.isatty():
        list_pending(as_json=as_json)
    else:
        with open_library() as library:
            review_interactive.run(library)


@commands.command("list")
def list_pending(
    everything: Annotated[bool, typer.Option("--all", help="Do not shorten the list.")] = False,
    as_json: AsJson = False,
) -> None:
    """List what is unreviewed, contradictory or out of date."""
    with open_library() as library:
        waiting = library.pending(everything=everything)
        issues, omitted = list_issues(library, everything=everything)
        if as_json:
            pending = [proposal_json(library, memory) for memory in waiting]
            others = {name: [*map(issue_json, group)] for name, group in issues.items()}
            print_json({"pending": pending, **others, "left_out": omitted})
            return
        for memory in waiting:
            print_proposal(library, memory)
            if memory.asks_removal and not library.caller.is_agent:
                say(*removal_steps(library.describe([memory])[0].short_id))
            say("")
        for issue in chain(*issues.values()):
            print_issue(library, issue)
            say("")
    if omitted:
        say(f"{omitted:,} more are shown with --all.")
    is_empty = not (waiting or any(issues.values()))
    if not (library.caller.is_agent or all(memory.asks_removal for memory in waiting)):
        say(
            "Keep:     afterword review keep ID",
            'Correct:  afterword review approve ID --text "..."',
            "Remove:   afterword review reject ID",
        )
    say("Nothing is waiting for review." if is_empty else "Decide with: afterword review")


@commands.command()
def approve(
    record_id: RecordId,
    text: Annotated[str | None, typer.Option(help="Keep it with this text instead.")] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Also inject it in every session.")] = False,
    into: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Merge it into this memory, replacing its text."),
    ] = None,
    revisions: Revisions = None,
    as_json: AsJson = False,
) -> None:
    """Keep an unreviewed memory or an excerpt, as it is or corrected.

    If it is an agent's request to remove a memory, that memory is removed.
    """
    with _open_at_revisions(revisions, record_id, into) as library:
        memory = library.approve(record_id, text=text, pinned=pin, into=into)
        _report(library, "approved", memory, as_json)


@commands.command()
def reject(record_id: RecordId, revisions: Revisions = None, as_json: AsJson = False) -> None:
    """Remove an unreviewed memory or an excerpt.

    If it is an agent's request to remove a memory, that memory stays.
    """
    with _open_at_revisions(revisions, record_id) as library:
        _report(library, "rejected", library.reject(record_id), as_json)


@commands.command()
def keep(
    record_id: RecordId,
    over: Annotated[
        str | None, typer.Option(metavar="ID", help="A memory that contradicts it, to replace.")
    ] = None,
    revisions: Revisions = None,
    as_json: AsJson = False,
) -> None:
    """Keep an unreviewed memory or an excerpt, or one of two that disagree."""
    with _open_at_revisions(revisions, record_id, over) as library:
        if over is not None:
            kept = library.truth.keep(record_id, over=over)
        elif _asks_removal(library, record_id):
            kept = library.reject(record_id)
        else:
            kept = library.approve(record_id)
        _report(library, "kept", kept, as_json)


@commands.command()
def both(
    record_id: RecordId,
    other: Annotated[str, typer.Argument(metavar="OTHER", help="The other memory's id.")],
    revisions: Revisions = None,
    as_json: AsJson = False,
) -> None:
    """Keep both of two memories that only seem to disagree."""
    with _open_at_revisions(revisions, record_id, other) as library:
        pair = library.truth.keep_both(record_id, other)
    if as_json:
        print_json({"status": "both hold", "memories": [record_json(each) for each in pair]})
    else:
        say("Both hold. The pair is not listed again until either text changes.")


@commands.command()
def accept(record_id: RecordId, revisions: Revisions = None, as_json: AsJson = False) -> None:
    """Keep a memory although its files have changed."""
    with _open_at_revisions(revisions, record_id) as library:
        _report(library, "accepted", library.truth.accept(record_id), as_json)


@commands.command()
def settle(
    record_id: RecordId,
    keep: Annotated[
        str | None,
        typer.Option(metavar="REVISION", help="The version to keep, if not the one in force."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Settle a conflict between devices."""
    with open_library() as library:
        _report(library, "settled", library.truth.settle(record_id, keep=keep), as_json)


@contextmanager
def _open_at_revisions(revisions: list[str] | None, *record_ids: str | None) -> Iterator[Library]:
    """Open the library so that a write raises Outdated unless each id is at its `--revision`."""
    ids = [*filter(None, record_ids)]
    if revisions and len(revisions) != len(ids):
        raise typer.BadParameter("give one for each id", param_hint="--revision")
    with open_library() as library, library.as_shown(dict(zip(ids, revisions or (), strict=False))):
        yield library


def _asks_removal(library: Library, record_id: str) -> bool:
    library.require_person("approve a proposal")
    record = library.show(record_id).record
    return isinstance(record, Memory) and record.asks_removal


def _report(library: Library, verdict: str, memory: Memory, as_json: bool) -> None:
    if as_json:
        print_json({"status": verdict, **record_json(memory)})
    elif memory.asks_removal:
        say("Kept. The request to remove it is declined.")
    else:
        (hit,) = library.describe([memory])
        state = state_label(memory.state, memory.trust)
        say(f"{verdict.capitalize()}. {hit.short_id} is {state}: {hit.title}")
        if memory.is_active and (memory.pinned or memory.kind is Kind.RULE):
            pinned = "pinned " if memory.pinned else ""
            say(f"It is a {pinned}{memory.scope} {memory.kind}.")
        if memory.overrides:
            say("The personal memory that it replaces here stays in force in other projects.")
