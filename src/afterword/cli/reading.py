"""Commands that look memories up."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import typer

from afterword.agent.answers import bounded_search, search_text
from afterword.cli.common import RecordId, open_library, text_or_stdin
from afterword.cli.output import AsJson, print_json, print_table, record_json, say, warn
from afterword.library import MAX_RECALL_LIMIT, Library
from afterword.recall.render import hit_line
from afterword.records import Detail, Hit, Memory, Scope, local_day
from afterword.text.display import counted, opens_with, shortened

commands = typer.Typer()

_EXCERPT_LENGTH = 240
_NOTHING_INJECTED = {
    "no match": "Nothing would be injected: no memory is close enough.",
    "skipped": "Nothing would be injected: this prompt skips recall.",
    "off": "Nothing would be injected: `mode` or `auto_recall` turns recall off here.",
}


@commands.command()
def recall(
    query: Annotated[str, typer.Argument(help="Words or a question, or - for standard input.")],
    limit: Annotated[int, typer.Option(min=1, max=MAX_RECALL_LIMIT, help="Most hits.")] = 5,
    scope: Annotated[Scope | None, typer.Option(help="Search only this scope.")] = None,
    as_json: AsJson = False,
) -> None:
    """Search memories and history."""
    query = text_or_stdin(query)
    with open_library() as library:
        if library.workspace.caller.is_agent:
            if as_json:
                lines, was_cut = bounded_search(library, query, limit, scope)
                hits = [x if y == hit_line(x) else replace(x, text="") for x, y in lines.items()]
                print_json({"hits": hits, "cut": was_cut})
            else:
                say(search_text(library, query, limit, scope))
            return
        hits = library.recall(query, limit, scope=scope)
        _warn_of_model_fault(library)
    if as_json:
        print_json({"hits": hits})
    elif hits:
        _print_hits(hits, with_text=True)
    else:
        say("Nothing found.")


@commands.command()
def context(
    prompt: Annotated[str, typer.Argument(help="A message, or - for standard input.")],
    as_json: AsJson = False,
) -> None:
    """Print exactly what automatic recall would inject for a session's first message."""
    with open_library() as library:
        result = library.context(text_or_stdin(prompt))
        _warn_of_model_fault(library)
    if as_json:
        print_json(result)
    elif result.text:
        say(result.text)
    else:
        warn(_NOTHING_INJECTED[result.status])


@commands.command()
def show(record_id: RecordId, as_json: AsJson = False) -> None:
    """Show a record in full, with what it replaced and its revisions."""
    with open_library() as library:
        detail = library.show(record_id)
        if as_json:
            print_json(
                record_json(detail.record)
                | {
                    "lineage": [record_json(memory) for memory in detail.lineage],
                    "children": [record_json(memory) for memory in detail.children],
                    "revisions": detail.revisions,
                    "messages": [record_json(message) for message in detail.messages],
                }
            )
        else:
            _print_detail(library, detail)


@commands.command("list")
def list_memories(
    retired: Annotated[
        bool, typer.Option("--retired", help="List the forgotten, superseded and expired instead.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List every live memory of this project, and the personal ones."""
    with open_library() as library:
        memories = library.memories(retired=retired)
        if as_json:
            print_json({"memories": [record_json(memory) for memory in memories]})
        elif memories:
            _print_hits(library.describe(memories), with_text=False)
            say(counted(len(memories), "memory", "memories"))
        else:
            say("None here." if retired else 'No memories here yet. Try: afterword remember "..."')


def _warn_of_model_fault(library: Library) -> None:
    meaning = library.workspace.runtime.meaning()
    if meaning and meaning.fault:
        warn(f"Searched by keyword only. {meaning.fault}")


def _print_hits(hits: Sequence[Hit], *, with_text: bool) -> None:
    def summary(hit: Hit) -> str:
        marks = ["personal"] * (hit.scope is Scope.PERSONAL) + list(hit.marks)
        label = f" ({', '.join(marks)})" if marks else ""
        excerpt = shortened(hit.text, _EXCERPT_LENGTH)
        if not with_text:
            return hit.title + label
        return (
            excerpt + label if opens_with(hit.text, hit.title) else f"{hit.title}{label}\n{excerpt}"
        )

    print_table(
        ["Id", "Date", "Trust", "Kind", "Text" if with_text else "Title"],
        [[hit.short_id, hit.date, hit.trust, hit.kind, summary(hit)] for hit in hits],
    )


def _print_detail(library: Library, detail: Detail) -> None:
    record = detail.record
    (hit,) = library.describe([record])
    say(*([] if opens_with(hit.text, hit.title) else [hit.title, ""]), hit.text, "")
    facts: dict[str, str | None] = {"Id": record.id, "Date": hit.date, "Trust": hit.trust}
    facts |= {"State": ", ".join(dict.fromkeys([record.state, *hit.marks])), "Ref": record.ref}
    if isinstance(record, Memory):
        origin = record.provenance
        facts |= {
            "Kind": f"{record.kind}, {record.importance} importance",
            "Scope": f"{record.scope}, task {record.task}" if record.task else record.scope,
            "Tags": ", ".join(record.tags),
            "Triggers": ", ".join(record.triggers),
            "Parent": record.parent,
            "Expires": f"{record.expires.astimezone():%Y-%m-%d %H:%M}" if record.expires else None,
            "Written": f"by the {origin.author} through {origin.host}",
            "Session": origin.session,
            "Revisions": ", ".join(f"{x.action} {local_day(x.time)}" for x in detail.revisions),
        }
    else:
        facts |= {"Said by": record.speaker or record.role, "Session": record.session}
    print_table(["", ""], [[name, value] for name, value in facts.items() if value])
    if detail.messages:
        say("", "It came from" if isinstance(record, Memory) else "The conversation around it")
        _print_hits(library.describe(detail.messages), with_text=True)
    for heading, related in (("Versions", detail.lineage), ("Children", detail.children)):
        if related:
            say("", heading)
            _print_hits(library.describe(related), with_text=False)
