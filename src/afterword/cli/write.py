"""Commands that store, update, forget, restore, undo and purge memories."""

from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from afterword.api.library import Library
from afterword.cli.common import AsJson, RecordId, Yes, confirm_purge, open_library
from afterword.cli.output import print_json, record_json, say
from afterword.cli.reports import (
    MAX_LISTED,
    describe_project,
    outcome_json,
    print_items,
    report_outcome,
    report_quotes,
    report_remaining_copies,
    report_removal,
)
from afterword.cli.stdin import text_or_stdin
from afterword.cli.wording import next_steps, state_label
from afterword.errors import NotFound, Refused
from afterword.records import Importance, Kind, Placement
from afterword.text.plurals import counted

commands = typer.Typer()

Title = Annotated[str | None, typer.Option(help="A short statement of the fact.")]
KindOption = Annotated[Kind | None, typer.Option(case_sensitive=False, help="What sort it is.")]
Parent = Annotated[
    str | None, typer.Option(metavar="ID", help="The memory or topic to file it under.")
]
Supersedes = Annotated[str | None, typer.Option(metavar="ID", help="The memory that it replaces.")]
ImportanceOption = Annotated[Importance | None, typer.Option(help="How much it matters.")]
Pinned = Annotated[bool | None, typer.Option("--pin/--unpin", help="Inject it in every session.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", help="A tag. Repeat for more.")]
Triggers = Annotated[
    list[str] | None,
    typer.Option("--trigger", help="A phrase for when it is needed. Repeat for more."),
]
Anchors = Annotated[
    list[str] | None,
    typer.Option("--anchor", metavar="FILE", help="A file that it is about. Repeat for more."),
]
Expires = Annotated[
    str | None, typer.Option(metavar="DATE", help="The last day on which it holds.")
]

OptionalRecordId = Annotated[
    str | None, typer.Argument(metavar="ID", help="An id, or its first characters.")
]
SessionOption = Annotated[
    str | None, typer.Option(metavar="ID", help="A whole session, by its id or a message's.")
]
WholeProject = Annotated[
    bool, typer.Option("--project", help="All of this project's memory and history.")
]


@commands.command()
def remember(
    text: Annotated[str, typer.Argument(help="The fact, or - to read it from standard input.")],
    title: Title = None,
    kind: KindOption = None,
    personal: Annotated[bool, typer.Option("--personal", help="Use it in every project.")] = False,
    parent: Parent = None,
    supersedes: Supersedes = None,
    importance: ImportanceOption = None,
    pinned: Pinned = None,
    tags: Tags = None,
    triggers: Triggers = None,
    anchors: Anchors = None,
    expires: Expires = None,
    as_json: AsJson = False,
) -> None:
    """Store a fact."""
    library = open_library()
    with library.request(), library:
        outcome = library.remember(
            text_or_stdin(text),
            title=title,
            kind=kind,
            personal=personal,
            parent=parent,
            supersedes=supersedes,
            importance=importance,
            pinned=pinned,
            tags=tags,
            triggers=triggers,
            anchors=anchors,
            expires=expires,
        )
        report_outcome(library, outcome, as_json)
        if outcome.status == "stored" and not (as_json or library.caller.is_agent):
            (hit,) = library.describe([outcome.record])
            say(*next_steps([hit], hit.short_id))


@commands.command()
def update(
    record_id: RecordId,
    text: Annotated[str | None, typer.Option(help="The new text, or - for standard input.")] = None,
    title: Title = None,
    kind: KindOption = None,
    personal: Annotated[
        bool | None, typer.Option("--personal/--project", help="Move it to that scope.")
    ] = None,
    parent: Parent = None,
    supersedes: Supersedes = None,
    importance: ImportanceOption = None,
    pinned: Pinned = None,
    tags: Tags = None,
    triggers: Triggers = None,
    anchors: Anchors = None,
    expires: Expires = None,
    place: Annotated[
        Placement | None,
        typer.Option(help="What to do with a new memory that resembles an older one."),
    ] = None,
    targets: Annotated[
        list[str] | None, typer.Option("--target", metavar="ID", help="The memory for --place.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Correct a memory, or keep an excerpt in your own words. Earlier versions are kept."""
    if targets and not place:
        raise typer.BadParameter("it goes with --place", param_hint="--target")
    with open_library() as library:
        change = partial(library.place, record_id, place, targets or ()) if place else None
        outcome = (change or partial(library.update, record_id))(
            text=text and text_or_stdin(text),
            title=title,
            kind=kind,
            personal=personal,
            parent=parent,
            supersedes=supersedes,
            importance=importance,
            pinned=pinned,
            tags=tags,
            triggers=triggers,
            anchors=anchors,
            expires=expires,
        )
        report_outcome(library, outcome, as_json)


@commands.command()
def forget(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID", help="One or more ids, or their first characters."),
    ] = None,
    session: SessionOption = None,
    project: WholeProject = False,
    as_json: AsJson = False,
) -> None:
    """Remove memories, excerpts, messages, a session or this project from recall.

    One `undo` brings them all back. If one id is wrong, nothing is removed.
    """
    _require_one(ids[0] if ids else None, session, project)
    with open_library() as library:
        if not ids:
            removal = library.history.forget(session)
            report_removal("forgotten", removal, as_json)
            is_changed = bool(removal.memories or removal.messages)
        else:
            outcomes = library.forget_all(ids)
            if as_json and len(ids) > 1:
                print_json({"outcomes": [outcome_json(library, x) for x in outcomes]})
                return
            for outcome in outcomes:
                report_outcome(library, outcome, as_json)
            is_changed = any(x.note != "It was forgotten already." for x in outcomes)
    if is_changed and not (as_json or library.caller.is_agent):
        say("`afterword undo` takes this back.")


@commands.command()
def restore(record_id: RecordId, as_json: AsJson = False) -> None:
    """Bring back what was removed or replaced, or has expired."""
    with open_library() as library:
        report_outcome(library, library.restore(record_id), as_json)


@commands.command()
def undo(
    record_id: Annotated[
        str | None, typer.Argument(metavar="ID", help="Undo the latest change to this memory.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Take back the latest change in this project. Repeat to go further back."""
    with open_library() as library:
        undone = library.undo_with_side_effects(record_id)
        records = undone.records
        if as_json:
            print_json({"undone": [record_json(x) for x in records], "stays": undone.side_effects})
            return
        say(f"Undid a change to {counted(len(records), 'record')}:")
        for record, hit in zip(records, library.describe(records[:MAX_LISTED]), strict=False):
            if library.caller.is_agent:
                say(f"  {hit.short_id}  {hit.title}  (now {record.state}, {hit.trust})")
            elif record.id in undone.excerpts_again:
                say(f"  {hit.title}  (this excerpt is recalled again, unreviewed)")
            else:
                say(f"  {hit.short_id}  {hit.title}  (now {state_label(record.state, hit.trust)})")
        print_items(
            "The import also brought these, which stay until you remove them:", undone.side_effects
        )


# Accept extra arguments, because the parser's error would echo them and they may be secret.
@commands.command(context_settings={"allow_extra_args": True})
def purge(
    context: typer.Context,
    record_id: OptionalRecordId = None,
    session: SessionOption = None,
    project: WholeProject = False,
    text: Annotated[
        bool,
        typer.Option(
            "--text", help="A text in all projects, read from a prompt or standard input."
        ),
    ] = False,
    allow: Annotated[
        bool, typer.Option("--allow", help="With --text, stop keeping a purged text out.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase a record with all its revisions, a session, this project or a text, for good."""
    if text and not (session or project):
        from afterword.cli import purge_text

        if record_id:
            raise typer.BadParameter(purge_text.TEXT_ARGUMENT_ERROR)
        with open_library() as library:
            purge_text.run(library, allow=allow, yes=yes, as_json=as_json)
        return
    if text or allow or context.args:
        raise typer.BadParameter("give one of ID, --session, --project and --text")
    _require_one(record_id, session, project)
    with open_library() as library:
        if not record_id:
            what = (
                f"The session {session}, with the memories that you typed in it"
                if session
                else describe_project(library.projects.contents())
            )
            confirm_purge(library, what, yes)
            removal = library.history.purge(session)
            report_removal("purged", removal, as_json, library.remnants())
            return
        if not (yes or library.caller.is_agent):
            (hit,) = library.describe([library.show(record_id).record])
            also = (
                f"The messages that {'it quotes' if hit.parts else 'repeat its text'} go with it."
            )
            confirm_purge(library, f"{hit.short_id}  {hit.title}\n{also}", yes)
        _purge_record(library, record_id, as_json)


def _purge_record(library: Library, record_id: str, as_json: bool) -> None:
    text, quotations = "", library.quotations_of(record_id)
    # `purge` does its own checks, and `show` fails for a record that is already purged.
    with suppress(NotFound, Refused):
        text = library.show(record_id).record.text
    tombstone = library.purge(record_id)
    quotes, copies = library.still_quoting(quotations), library.remnants()
    if as_json:
        similar = library.describe(library.holding(text))
        extras = {"similar": similar, "note": None, "quotes": quotes, "copies": copies}
        print_json({"status": "purged", **record_json(tombstone), **extras})
        return
    (hit,) = library.describe([tombstone])
    say(f"Purged {hit.short_id}")
    report_quotes(quotes)
    report_remaining_copies(copies)


def _require_one(record_id: str | None, session: str | None, project: bool) -> None:
    if sum(map(bool, (record_id, session, project))) != 1:
        raise typer.BadParameter("give one of ID, --session and --project")
