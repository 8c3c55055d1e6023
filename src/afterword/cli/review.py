"""The review queue."""

import typer

from afterword.cli.common import RecordId, open_library
from afterword.cli.output import AsJson, print_json, print_table, record_json, say
from afterword.library import Library
from afterword.records import Memory
from afterword.text.display import opens_with

commands = typer.Typer(help="Approve or reject what agents have proposed.")


@commands.callback(invoke_without_command=True)
def review(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_pending(as_json)


@commands.command("list")
def list_pending(as_json: AsJson = False) -> None:
    """List what waits for review."""
    with open_library() as library:
        waiting = library.pending()
        if as_json:
            print_json(
                {"pending": [record_json(x) | {"effect": library.effect_of(x)} for x in waiting]}
            )
            return
        if not waiting:
            say("Nothing is waiting for review.")
            return
        rows = []
        for memory, hit in zip(waiting, library.describe(waiting), strict=True):
            title = [] if opens_with(hit.text, hit.title) else [hit.title]
            body = "\n".join([*title, hit.text, f"→ {library.effect_of(memory)}"])
            rows.append([hit.short_id, hit.date, body])
        print_table(["Id", "Date", "Proposal"], rows)
        say("Decide with: afterword review approve ID, or afterword review reject ID")


@commands.command()
def approve(record_id: RecordId, as_json: AsJson = False) -> None:
    """Confirm a proposal, or an agent's note."""
    with open_library() as library:
        _report(library, "approved", library.approve(record_id), as_json)


@commands.command()
def reject(record_id: RecordId, as_json: AsJson = False) -> None:
    """Turn down a proposal, or an agent's note."""
    with open_library() as library:
        _report(library, "rejected", library.reject(record_id), as_json)


def _report(library: Library, verdict: str, memory: Memory, as_json: bool) -> None:
    if as_json:
        print_json({"status": verdict, **record_json(memory)})
    else:
        (hit,) = library.describe([memory])
        say(f"{verdict.capitalize()}. {hit.short_id} is {memory.state}: {hit.title}")
