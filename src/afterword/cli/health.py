"""The `status` and `doctor` commands."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.api.check_result import Check
from afterword.api.status import hook_failures
from afterword.cli.common import AsJson, open_library
from afterword.cli.output import for_reader, print_json, print_table, progress_bars, say, warn
from afterword.hosts.hooks.failures import clear_all
from afterword.hosts.reports import HostState
from afterword.text.plurals import counted

if TYPE_CHECKING:
    from afterword.api.library import SalvageReport
    from afterword.api.status import Status

commands = typer.Typer()

_MAX_IDS = 20
_NO_HOST = [
    "Agents",
    "not connected",
    "No coding agent was found. Install one, then run `afterword setup`.",
]


@commands.command()
def status(as_json: AsJson = False) -> None:
    """Show whether memory works here, what it holds, and which agents are connected."""
    from afterword.hosts.installers.lookup import INSTALLERS

    with open_library() as library:
        report = library.status()
        hook_errors = hook_failures(library.locations)
        team = [] if library.caller.is_agent else library.portable.take_notices()
    hosts = [host.state() for host in INSTALLERS.values()]
    if as_json:
        print_json(asdict(report) | {"hosts": hosts, "hook_faults": hook_errors, "team": team})
    else:
        contents = (
            f"{counted(report.memories, 'memory', 'memories')}, {report.pending:,} unreviewed, "
            f"{counted(report.messages, 'message')} from past sessions"
        )
        model = _join_sentences(report.model.detail, report.model.remedy)
        if report.unembedded:
            waiting = counted(report.unembedded, "record is", "records are")
            model += f" {waiting} found by keyword only, until you run `afterword model install`."
        mode = report.mode + (", strict" if report.strict else "")
        unchecked = f" ({report.unchecked_pages:,} pages not checked; `afterword doctor` reads all)"
        location = report.library + (unchecked if report.unchecked_pages else "")
        found = [each for each in hosts if not _is_absent(each)]
        rows = [
            ["Library", report.state, location],
            ["Project", mode, report.project + ("" if report.fault else f": {contents}")],
            ["Model", report.model.state, model],
            *(["Legacy", each.state, each.detail] for each in report.legacy),
            *([each.host, each.state, _join_sentences(each.detail, each.remedy)] for each in found),
            *(["Hook", "failed", error] for error in hook_errors),
        ]
        if not found:
            rows.append(_NO_HOST)
        if report.read_only:
            rows[0] = ["Library", "read-only", report.read_only]
        if sync := report.sync:
            state = "failed" if sync.failure else "incomplete" if sync.warning else "ok"
            rows.insert(3, ["Sync", state, _join_sentences(sync.summary, sync.failure)])
        if notes := report.distill:
            state = "failed" if notes.failures else "on" if notes.is_on else "off"
            rows.insert(3, ["Notes", state, notes.summary])
        if report.remote_hint:
            rows.append(["Remote", "not connected", report.remote_hint])
        if report.acting_as != "person":
            rows.append(["Acting as", report.acting_as, "This is an agent's shell."])
        print_table(["", "", ""], [[*row[:2], for_reader(row[2])] for row in rows])
        if report.link_hint:
            say(report.link_hint)
        for line in team:
            say(line)
        if report.acting_as == "person" and not report.fault:
            say("", _next_step(report))
    if report.fault:
        warn(for_reader(report.fault))
        raise typer.Exit(1)


@commands.command()
def doctor(
    fix: Annotated[
        bool, typer.Option("--fix", help="First salvage a damaged library, or rebuild its indexes.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the library, the model and each connected agent, and say how to fix what is wrong."""
    from afterword.hosts.installers.lookup import INSTALLERS

    with open_library() as library:
        with progress_bars() as progress:
            salvaged = library.salvage(progress=progress) if fix else None
            rebuilt = fix and bool(salvaged or library.rebuild(progress=progress))
        if salvaged:
            # Otherwise `status` would keep suggesting the remedy that was just applied.
            clear_all(library.locations)
        checks = library.doctor()
    hosts = [host.probe() for host in INSTALLERS.values()]
    checks += map(_host_check, hosts)
    failed = [check for check in checks if not check.is_healthy]
    if as_json:
        print_json({"ok": not failed, "rebuilt": rebuilt, "salvaged": salvaged, "checks": checks})
    else:
        if salvaged:
            _print_salvaged(salvaged)
        elif rebuilt:
            say("Rebuilt all that is derived.", "")
        absent = [each.host for each in hosts if _is_absent(each)]
        rows = [
            [x.name, x.state, for_reader(x.detail + (f"\n→ {x.remedy}" if x.remedy else ""))]
            for x in checks
            if x.name not in absent
        ]
        print_table(["Check", "State", "Detail, and what to do"], rows)
        if absent:
            say("", f"Not found on this machine: {', '.join(absent)}.")
    if failed:
        warn(for_reader(f"{failed[0].name}: {_join_sentences(failed[0].detail, failed[0].remedy)}"))
        raise typer.Exit(1)


def _print_salvaged(salvaged: "SalvageReport") -> None:
    memories = counted(salvaged.memories, "memory", "memories")
    say(
        f"Salvaged {memories} and {counted(salvaged.messages, 'message')}, in all projects.",
        salvaged.snapshot and f"Gaps were filled from {salvaged.snapshot}",
        "Lost:" if salvaged.lost else "Nothing was lost.",
    )
    for loss in salvaged.lost:
        count = "perhaps some" if loss.count is None else f"{loss.count:,}"
        ids = loss.short_ids[:_MAX_IDS]
        more = ["more with --json"] if len(loss.ids) > _MAX_IDS else []
        named = f" ({', '.join(ids + more)})" if ids else ""
        say(f"  {loss.kind}: {count}{named}. {loss.advice}".rstrip())
    say(f"The damaged file is kept as {salvaged.kept}", "")


def _next_step(report: "Status") -> str:
    if report.state == "not connected":
        return "Start with: afterword setup"
    if report.pending:
        return "Keep, correct or remove what is unreviewed: afterword review"
    return 'See what is known: afterword list, or afterword recall "..."'


def _is_absent(state: HostState) -> bool:
    return state.state == "not connected" and state.detail.endswith(" was not found.")


def _host_check(state: HostState) -> Check:
    default_remedy = (
        None if state.state == "ok" else f"`afterword install {state.host}` connects it."
    )
    return Check(state.host, state.state, state.detail, state.remedy or default_remedy)


def _join_sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))
