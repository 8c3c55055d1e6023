"""Commands that organize memories: `tree`, `attach`, `merge`, `pin` and `unpin`."""

from typing import Annotated, Any

import typer

from afterword.api.library import Library
from afterword.api.reader import TOPICS, Topic, TreeRow, unused_topics
from afterword.cli.common import AsJson, RecordId, open_library
from afterword.cli.output import print_json, print_table, say, warn
from afterword.cli.reports import report_outcome
from afterword.cli.stdin import text_or_stdin
from afterword.cli.write import KindOption, OptionalRecordId, Parent, Title
from afterword.records import Hit, Memory, Scope, Trust

commands = typer.Typer()

_MAX_INDENT = 12


@commands.command()
def tree(
    root: Annotated[
        str | None, typer.Argument(metavar="ID", help="A memory or topic to start from.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the memories under their parents and the standard topics."""
    with open_library() as library:
        branches = library.tree(root)
        memories = [node for _, node in branches if isinstance(node, Memory)]
        hits = {hit.id: hit for hit in library.describe(memories)}
    if as_json:
        topics = [{"id": topic.id, "title": topic.title} for topic in TOPICS.values()]
        print_json({"tree": [_branch_json(each, hits) for each in branches], "topics": topics})
        return
    for depth, node in branches:
        label = f"{node.id}  {node.title}" if isinstance(node, Topic) else _label(hits[node.id])
        say("  " * min(depth, _MAX_INDENT) + label)
    if not memories:
        say("There are no live memories here.")
    if not root and (unused := unused_topics(branches)):
        say("", f"Empty topics: {', '.join(topic.id for topic in unused)}")


@commands.command()
def attach(
    record_id: RecordId,
    parent: Annotated[
        str | None, typer.Argument(metavar="PARENT", help="A memory's id, or a topic.")
    ] = None,
    top: Annotated[bool, typer.Option("--top", help="Take it away from its parent.")] = False,
    as_json: AsJson = False,
) -> None:
    """File a memory under another, or under a topic that `tree` lists."""
    if bool(parent) == top:
        raise typer.BadParameter("give either PARENT or --top")
    with open_library() as library:
        report_outcome(library, library.update(record_id, parent=parent or ""), as_json)


@commands.command()
def merge(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Two or more memories.")],
    text: Annotated[
        str | None,
        typer.Option(help="The merged text, or - for standard input. By default, all of theirs."),
    ] = None,
    title: Title = None,
    kind: KindOption = None,
    parent: Parent = None,
    as_json: AsJson = False,
) -> None:
    """Replace memories by one. The originals are kept, and `undo` brings them back."""
    with open_library() as library:
        merged = text and text_or_stdin(text)
        outcome = library.tidy.merge(ids, merged, title=title, kind=kind, parent=parent)
        report_outcome(library, outcome, as_json)


@commands.command()
def pin(record_id: OptionalRecordId = None, as_json: AsJson = False) -> None:
    """Inject a memory in every session. Without an id, list pins and rules with their sizes."""
    with open_library() as library:
        if record_id is None:
            _print_budget(library, as_json)
        else:
            report_outcome(library, library.update(record_id, pinned=True), as_json)


@commands.command()
def unpin(record_id: RecordId, as_json: AsJson = False) -> None:
    """Recall a memory only where it is needed. A rule is injected whether pinned or not."""
    with open_library() as library:
        report_outcome(library, library.update(record_id, pinned=False), as_json)


def _branch_json(branch: TreeRow, hits: dict[str, Hit]) -> dict[str, Any]:
    depth, node = branch
    position = {"id": node.id, "depth": depth}
    if isinstance(node, Topic):
        return position | {"parent": None, "kind": "topic", "title": node.title}
    title = hits[node.id].title
    return position | {
        "parent": node.parent,
        "kind": node.kind,
        "title": title,
        "trust": node.trust,
    }


def _label(hit: Hit) -> str:
    labels = [hit.kind, *(["unreviewed"] if hit.trust is Trust.AGENT else []), *hit.marks]
    if hit.scope is Scope.PERSONAL:
        labels.append("personal")
    return f"{hit.short_id}  {hit.title} ({', '.join(labels)})"


def _print_budget(library: Library, as_json: bool) -> None:
    budget = library.tidy.budget()
    if as_json:
        sizes = [{"id": x.id, "title": x.title, "bytes": n} for x, n in budget.sizes.items()]
        print_json({"used": budget.used, "limit": budget.limit, "memories": sizes})
        return
    if budget.sizes:
        print_table(["Bytes", "Memory"], [[f"{n:,}", _label(x)] for x, n in budget.sizes.items()])
    say(f"Pinned memories and rules take {budget.used:,} of {budget.limit:,} bytes.")
    if budget.used > budget.limit:
        warn(
            "Sessions do not get all of them. Shorten, unpin or forget one, or raise pinned_bytes."
        )
