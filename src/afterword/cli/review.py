"""The review queue."""

import sys
from typing import Annotated

import typer

from afterword.cli import queue
from afterword.cli.common import AsJson, RecordId, open_library
from afterword.cli.output import print_json, record_json, say
from afterword.library import Library
from afterword.records import Memory

commands = typer.Typer(help="Go through the proposals and candidates, one at a time.")


@commands.callback(invoke_without_command=True)
def review(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is not None:
        return
    if as_json or not sys.stdin.isatty():
        list_pending(as_json=as_json)
    else:
        with open_library() as library:
            queue.walk(library)


@commands.command("list")
def list_pending(
    everything: Annotated[bool, typer.Option("--all", help="Also the weaker candidates.")] = False,
    as_json: AsJson = False,
) -> None:
    """List what waits for review: proposals, and then the best candidates."""
    with open_library() as library:
        waiting = library.pending(everything=everything)
        if as_json:
            print_json({"pending": [_as_json(library, memory) for memory in waiting]})
            return
        for memory in waiting:
            queue.print_proposal(library, memory)
            say("")
    say("Decide with: afterword review" if waiting else "Nothing is waiting for review.")


@commands.command()
def approve(
    record_id: RecordId,
    text: Annotated[str | None, typer.Option(help="Approve it with this text instead.")] = None,
    pin: Annotated[bool, typer.Option("--pin", help="Also inject it in every session.")] = False,
    into: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Merge it into this memory, replacing its text."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Confirm a proposal, or an agent's note."""
    with open_library() as library:
        memory = library.approve(record_id, text=text, pinned=pin, into=into)
        _report(library, "approved", memory, as_json)


@commands.command()
def reject(record_id: RecordId, as_json: AsJson = False) -> None:
    """Turn down a proposal, or an agent's note."""
    with open_library() as library:
        _report(library, "rejected", library.reject(record_id), as_json)


def _as_json(library: Library, memory: Memory) -> dict[str, object]:
    return record_json(memory) | {
        "effect": library.effect_of(memory),
        "messages": [record_json(message) for message in library.show(memory.id).messages],
        "conflicts": library.rivals(memory),
    }


def _report(library: Library, verdict: str, memory: Memory, as_json: bool) -> None:
    if as_json:
        print_json({"status": verdict, **record_json(memory)})
    else:
        (hit,) = library.describe([memory])
        say(f"{verdict.capitalize()}. {hit.short_id} is {memory.state}: {hit.title}")
