"""Commands that read memories: `recall`, `context`, `show`, `list` and `graph`."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from afterword.agent.shell_usage import recording_usage
from afterword.agent.tools.render import detail_result
from afterword.api.library import Library
from afterword.api.reader import MAX_GRAPH_DEPTH, MAX_RECALL_LIMIT
from afterword.cli import fast_path
from afterword.cli.common import AsJson, RecordId, open_library
from afterword.cli.output import (
    HIT_HEADINGS,
    hit_cells,
    print_json,
    print_table,
    record_json,
    say,
    warn,
)
from afterword.cli.wording import (
    author_label,
    labelled_parts,
    next_steps,
    removal_steps,
    state_label,
    trust_label,
)
from afterword.records import (
    Detail,
    Excerpt,
    Hit,
    Kind,
    Memory,
    Message,
    Record,
    Scope,
    State,
    local_day,
)
from afterword.text.escaping import describe_edge_origin, labelled_text
from afterword.text.plurals import counted
from afterword.text.titles import starts_with_title

commands = typer.Typer()

_LISTED_MEMORIES = 200

KindFilter = Annotated[
    Kind | None, typer.Option(case_sensitive=False, help="Only memories of this kind.")
]
TagFilter = Annotated[
    list[str] | None,
    typer.Option(
        "--tag", metavar="TAG", help="Only memories with this tag. Repeat to require more."
    ),
]


@commands.command()
def recall(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="Words or a question, or - for standard input.")
    ] = "",
    limit: Annotated[
        int | None, typer.Option(min=1, max=MAX_RECALL_LIMIT, help="Most hits: 5, or 15 if deep.")
    ] = None,
    kind: KindFilter = None,
    tags: TagFilter = None,
    all_projects: Annotated[
        bool, typer.Option("--all-projects", help="Search every project, and name each hit's.")
    ] = False,
    scope: Annotated[
        Scope | None, typer.Option(help="Only this project's, or only personal ones.")
    ] = None,
    date: Annotated[
        str | None, typer.Option(help='Only this day or range: 2026-03-05, "last week", A..B.')
    ] = None,
    as_of: Annotated[
        str | None, typer.Option(metavar="DATE", help="Search what was believed at that time.")
    ] = None,
    deep: Annotated[
        bool, typer.Option("--deep", help="Also find what is connected with the hits.")
    ] = False,
    why: Annotated[bool, typer.Option("--why", help="Show what each score is made of.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search memories, past sessions and the files that you added as sources."""
    if not (query or date):
        hint = ", or use `afterword list`" if kind or tags else ""
        raise typer.BadParameter(f"give a query or --date{hint}", param_hint="QUERY")
    fast_path.recall(
        query,
        limit,
        as_json,
        scope=scope,
        date=date,
        deep=deep,
        why=why,
        as_of=as_of,
        kind=kind,
        tags=tags,
        all_projects=all_projects,
    )


@commands.command()
def context(
    prompt: Annotated[str, typer.Argument(help="A message, or - for standard input.")],
    as_json: AsJson = False,
) -> None:
    """Print what automatic recall would inject for a message, with the pins and rules."""
    fast_path.context(prompt, as_json)


@commands.command()
def show(record_id: RecordId, as_json: AsJson = False) -> None:
    """Show a memory, excerpt or message in full, and where it came from."""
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
        if library.caller.is_agent:
            with recording_usage(library) as (recorder, session):
                recorder.answered(session, detail_result(library, detail))


@commands.command("list")
def list_memories(
    kind: KindFilter = None,
    tags: TagFilter = None,
    retired: Annotated[
        bool, typer.Option("--retired", help="List the removed, replaced and expired instead.")
    ] = False,
    everything: Annotated[
        bool,
        typer.Option(
            "--all", help=f"List more than the newest {_LISTED_MEMORIES}. JSON always has all."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the memories of this project, and your personal ones."""
    with open_library() as library:
        if as_json:
            memories = library.memories(retired=retired, kind=kind, tags=tags)
            print_json({"memories": [record_json(x) for x in memories]})
            return
        limit = sys.maxsize if everything else _LISTED_MEMORIES
        memories, total = library.newest_memories(limit, retired=retired, kind=kind, tags=tags)
        if not memories:
            say("None here." if retired or kind or tags else _no_memories(library))
            return
        hits = _print_records(library, memories, with_text=False)
    say(counted(total, "memory", "memories"))
    if not library.caller.is_agent:
        say("", *(["Bring one back:  afterword restore ID"] if retired else next_steps(hits)))
    if len(memories) < total:
        # On stderr, so that it is seen when the list goes through a pipe.
        warn(f"Only the newest {len(memories)} are shown. Add --all for the rest.")


def _no_memories(library: Library) -> str:
    line = 'No memories here yet. Try: afterword remember "..."'
    if library.caller.is_agent:
        return line
    if library.history.sessions():
        line += '\nPast sessions are recalled all the same. Search them: afterword recall "..."'
    if waiting := len(library.pending(everything=True)):
        line += f"\n{waiting:,} unreviewed, to keep, correct or remove: afterword review"
    return line


def _print_records(library: Library, records: Sequence[Record], *, with_text: bool) -> list[Hit]:
    hits = library.describe(records)
    print_table(
        [*HIT_HEADINGS, "Text" if with_text else "Title"],
        [hit_cells(hit, with_text=with_text, for_agent=library.caller.is_agent) for hit in hits],
    )
    return hits


def _print_detail(library: Library, detail: Detail) -> None:
    record = detail.record
    (hit,) = library.describe([record])
    is_agent = library.caller.is_agent
    text = labelled_text(hit) if is_agent else "\n".join(labelled_parts(hit))
    say(*([] if starts_with_title(hit.text, hit.title) else [hit.title, ""]), text, "")
    fields: dict[str, str | None] = {"Id": record.id, "Date": hit.date, "Trust": hit.trust}
    fields |= {"State": ", ".join(dict.fromkeys([record.state, *hit.marks])), "Ref": record.ref}
    if not is_agent:
        marks = [x for x in hit.marks if x != record.state]
        state = [] if record.state is State.LIVE else [state_label(record.state, hit.trust)]
        fields |= {"Trust": trust_label(hit.trust), "State": ", ".join([*state, *marks])}
    if isinstance(record, Memory):
        origin = record.provenance
        author = f"the {origin.author}" if is_agent else author_label(origin.author)
        fields |= {
            "Kind": f"{record.kind}, {record.importance} importance",
            "Scope": f"{record.scope}, task {record.task}" if record.task else record.scope,
            "Other refs": ", ".join(record.refs),
            "Tags": ", ".join(record.tags),
            "Triggers": ", ".join(record.triggers),
            "Quotes": record.quoted_text,
            "Files": ", ".join(map(str, record.anchors)),
            "Parent": record.parent,
            "Expires": f"{record.expires.astimezone():%Y-%m-%d %H:%M}" if record.expires else None,
            "Written": f"by {author} through {origin.host}",
            "Session": origin.session,
            "Revisions": ", ".join(f"{x.action} {local_day(x.time)}" for x in detail.revisions),
        }
    elif isinstance(record, Message):
        fields |= {"Said by": record.speaker or record.role, "Session": record.session}
    elif isinstance(record, Excerpt):
        fields |= {"Kind": record.kind, "Session": record.session, "Branch": record.branch}
    print_table(["", ""], [[name, value] for name, value in fields.items() if value])
    if detail.messages:
        say("", "The conversation around it" if isinstance(record, Message) else "It came from")
        _print_records(library, detail.messages, with_text=True)
    for heading, related in (("Versions", detail.lineage), ("Children", detail.children)):
        if related:
            say("", heading)
            _print_records(library, related, with_text=False)
    if is_agent:
        return
    if record.state in (State.FORGOTTEN, State.REJECTED, State.SUPERSEDED):
        say("", f"Bring it back:  afterword restore {hit.short_id}")
    elif record.state is State.LIVE and isinstance(record, Memory) and record.asks_removal:
        say("", *removal_steps(hit.short_id))
    elif record.state is State.LIVE and (steps := next_steps([hit], hit.short_id)):
        say("", *steps)


@commands.command()
def graph(
    entity: Annotated[
        str | None, typer.Argument(metavar="ENTITY", help="A path, identifier, service or tag.")
    ] = None,
    depth: Annotated[int, typer.Option(min=1, max=MAX_GRAPH_DEPTH, help="How many hops.")] = 1,
    link: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Draw an edge to this entity.")
    ] = None,
    relation: Annotated[str, typer.Option("--as", help="What that edge means.")] = "relates to",
    unlink: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Remove your edges to this entity.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what an entity is connected with, or the entities that are named most."""
    if (link or unlink) and not entity:
        raise typer.BadParameter("an edge starts at an entity", param_hint="ENTITY")
    with open_library() as library:
        if entity and link:
            library.connect(entity, relation, link)
        if entity and unlink:
            library.disconnect(entity, unlink)
        found = library.graph(entity, depth)
    if as_json:
        print_json(found)
        return
    if not entity and found.entities:
        print_table(["Records", "Entity"], [[f"{x.records:,}", x.name] for x in found.entities])
    rows = [[x.source, x.relation, x.target, describe_edge_origin(x, "you")] for x in found.edges]
    if rows:
        print_table(["From", "Relation", "To", "Basis"], rows, wrap=2)
    elif entity or not found.entities:
        say("Nothing is connected with it." if entity else "No memory or page names an entity yet.")
