"""The `portable` commands: publish to a portable repository, settle its forks, and check it."""

import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.cli.common import AsJson, ask, open_library
from afterword.cli.output import print_json, print_table, say, warn
from afterword.cli.reports import report_withheld
from afterword.records import local_day
from afterword.text.plurals import counted
from afterword.text.titles import starts_with_title

if TYPE_CHECKING:
    from afterword.api.library import PublishResult
    from afterword.api.portable import Dispute, Offer

commands = typer.Typer(help="Share a project's memories as Markdown files.", no_args_is_help=True)

_OFFERS_PER_PROMPT = 15


@commands.command()
def publish(
    folder: Annotated[Path, typer.Argument(help="A new folder, or one published to before.")],
    list_only: Annotated[
        bool, typer.Option("--list", help="Only list the notes, fixes and instructions on offer.")
    ] = False,
    picks: Annotated[
        list[str] | None,
        typer.Option("--pick", metavar="ID", help="Confirm and publish this offer. Repeatable."),
    ] = None,
    no_offers: Annotated[
        bool, typer.Option("--confirmed-only", help="Offer nothing, even at a terminal.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write this project's confirmed memories, and what you pick, as revisions. Commits nothing."""
    if sum(map(bool, (list_only, picks, no_offers))) > 1:
        raise typer.BadParameter("give only one of --list, --pick and --confirmed-only")
    with open_library() as library:
        library.require_person("publish memories")
        is_silent = not list_only and (picks or no_offers or as_json)
        offers = [] if is_silent else library.portable.offers(folder)
        if list_only:
            _list_offers(offers, folder, as_json)
            return
        can_ask = _is_at_terminal()
        chosen = _choose_offers(offers) if can_ask else []
        with library.as_shown({each.id: each.revision for each in chosen}):
            done = library.publish(folder, pick=picks or [each.id for each in chosen])
    if as_json:
        print_json(done)
        return
    _report(done)
    if offers and not can_ask:
        nouns = "note, fix or instruction looks", "notes, fixes or instructions look"
        command = f"afterword portable publish {shlex.quote(str(folder))} --list"
        say(f"{counted(len(offers), *nouns)} worth sharing: {command}")


@commands.command()
def settle(
    memory: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A memory. Without one, all are shown.")
    ] = None,
    keep: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The version to keep: its id, or mine.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the competing versions of published memories, or keep one of them."""
    if keep and not memory:
        raise typer.BadParameter("name the memory too", param_hint="--keep")
    with open_library() as library:
        team = library.portable
        found = [team.dispute(memory)] if memory else team.disputes()
        if keep:
            file = team.settle(found[0], keep)
            if as_json:
                print_json({"id": found[0].id, "file": file})
            else:
                say(f"Settled. Commit {file}" if file else "Settled. The folder has that version.")
        elif as_json:
            print_json({"disputes": found})
        elif not found:
            say("No published memory has competing versions.")
        else:
            for each in found:
                _print_dispute(each)


@commands.command()
def check(
    folder: Annotated[
        Path | None, typer.Argument(help="By default, those committed in this repository.")
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Also fail if a revision that this commit had is gone."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Exit with 1 on a fork, tampering or a secret. For CI: it needs no library, key or model."""
    from afterword.api import portable

    results = portable.check(folder, base)
    problems = [problem for each in results for problem in each.problems]
    if as_json:
        print_json({"ok": not problems, "folders": [asdict(each) for each in results]})
    else:
        for each in results:
            say(
                *(f"{x.kind}: {x.path}: {x.detail}" for x in each.problems),
                f"{each.path}: {counted(each.memories, 'memory', 'memories')}, "
                f"{counted(each.revisions, 'revision')}, {counted(len(each.problems), 'problem')}.",
            )
        for kind, remedy in {x.kind: x.remedy for x in problems}.items():
            say(f"For {kind}: {remedy}")
    if problems:
        raise typer.Exit(1)


def _is_at_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _list_offers(offers: Sequence["Offer"], folder: Path, as_json: bool) -> None:
    if as_json:
        print_json({"offers": offers})
    elif offers:
        _print_offers([each.short_id for each in offers], offers)
        say(f"To share one: afterword portable publish {shlex.quote(str(folder))} --pick ID")
    else:
        say("No note, fix or instruction looks worth sharing that the folder does not have.")


def _print_offers(keys: Sequence[str], offers: Sequence["Offer"]) -> None:
    rows = [
        [key, local_day(x.date), x.origin, x.kind, _in_full(x.title, x.text, x.labels)]
        for key, x in zip(keys, offers, strict=True)
    ]
    print_table(["", "Date", "From", "As", "Text"], rows)


def _in_full(title: str, text: str, labels: Sequence[str]) -> str:
    """Everything that a teammate would get, since the person decides on it."""
    heading = "" if starts_with_title(text, title) else title
    return "\n".join(filter(None, [heading, text, "; ".join(labels)]))


def _choose_offers(offers: Sequence["Offer"]) -> list["Offer"]:
    chosen: list[Offer] = []
    if offers:
        say("These look worth sharing. What you pick is confirmed, and published for your team.")
    for start in range(0, len(offers), _OFFERS_PER_PROMPT):
        batch = dict(enumerate(offers[start : start + _OFFERS_PER_PROMPT], start + 1))
        _print_offers([*map(str, batch)], [*batch.values()])
        chosen += (batch[number] for number in _ask_numbers([*batch]))
        left = len(offers) - max(batch)
        if left and not ask(f"Show more ({left:,} left)?", yes=False, default=False):
            break
    return chosen


def _ask_numbers(valid: Sequence[int]) -> list[int]:
    question = "Publish which? Numbers such as 1 3-5, all, or Enter for none"
    while True:
        typed = typer.prompt(question, default="", show_default=False, err=True).strip().lower()
        if typed in ("all", "", "none"):
            return list(valid) if typed == "all" else []
        spans = [re.fullmatch(r"(\d{1,6})(?:-(\d{1,6}))?", x) for x in re.split(r"[\s,，]+", typed)]
        ends = [(int(x[1]), int(x[2] or x[1])) for x in spans if x]
        if all(spans) and all(x in valid and y in valid and x <= y for x, y in ends):
            return [n for n in valid if any(x <= n <= y for x, y in ends)]
        warn(f"Give numbers from {valid[0]} to {valid[-1]}.")


def _report(done: "PublishResult") -> None:
    say(
        f"Published to {done.path}: {len(done.added):,} added, {len(done.changed):,} changed, "
        f"{len(done.revoked):,} revoked, {done.unchanged:,} unchanged.",
        done.note,
    )
    if done.revoked:
        say("A revoked memory's text stays in its earlier files, and in Git's history.")
    if done.outdated:
        count = counted(len(done.outdated), "memory", "memories")
        names = ", ".join(x[:8] for x in done.outdated)
        say(f"A teammate has since changed {count} of yours. Their version stays: {names}.")
    for name in done.competing:
        warn(
            f"Not published, since a teammate changed it too: afterword portable settle {name[:8]}"
        )
    report_withheld(done.withheld)


def _print_dispute(dispute: "Dispute") -> None:
    say(f"{dispute.id[:8]} in {dispute.folder}:")
    rows = [
        [
            x.id[:8],
            "yours" if x.is_own else "theirs",
            local_day(x.date) if x.date else "",
            x.kind or "revoked",
            _in_full(x.title or "", x.text, x.labels) if x.text else "",
        ]
        for x in dispute.versions
    ]
    print_table(["Version", "", "Date", "Kind", "Text"], rows)
    say(f"To keep one: afterword portable settle {dispute.id[:8]} --keep VERSION")
