"""The doctor's checks of what lies outside the library: backups and portable repositories."""

import shlex
from pathlib import Path

from afterword.recall import portable
from afterword.records import local_day
from afterword.runtime import Workspace
from afterword.store.snapshots import BACKUP, DAMAGED, REPLACED, Snapshots
from afterword.text.display import counted
from afterword.upkeep.checks import Check
from afterword.upkeep.sources import WITHHELD_REMEDY

_MOST_NAMED = 5
_MOST_FOR_QUICK = 500


def last_backup(workspace: Workspace, name: str, *, is_damaged: bool) -> Check:
    """For a damaged library, it offers the newest copy. An agent is told no paths."""
    known = Snapshots(workspace.runtime.locations).all()
    copies = [x for x in known if x.kind not in (REPLACED, DAMAGED)]
    newest = next((x for x in copies if x.size is not None), None)
    if is_damaged and newest:
        command = "--list" if workspace.caller.is_agent else f"--restore {shlex.quote(newest.path)}"
        detail = f"The newest copy ({newest.kind}) is from {local_day(newest.time)}."
        return Check(name, "ok", detail, f"To go back to it, run `afterword backup {command}`.")
    snapshot = next((x for x in copies if x.kind != BACKUP), None)
    beside = f" The latest snapshot is from {local_day(snapshot.time)}." if snapshot else ""
    if backup := next((x for x in copies if x.kind == BACKUP), None):
        where = "" if workspace.caller.is_agent else f", as {backup.path}"
        return Check(name, "ok", f"Made on {local_day(backup.time)}{where}.{beside}")
    remedy = (
        "Run `afterword backup FILE` with a file on another disk, and keep the code from "
        "`afterword key export` apart from it."
    )
    return Check(name, "not connected", f"No backup is known here.{beside}", remedy)


def published(workspace: Workspace, name: str, *, quick: bool) -> Check:
    with workspace.inspecting() as access:
        folders = [Path(x.path) for x in access.tables.passages.sources(access.view)]
    roots = list(filter(portable.is_repository, folders))
    if not roots:
        return Check(name, "ok", "No portable repository is bound here.")
    size = sum(len(portable.memory_folders(root)) for root in roots)
    if quick and size > _MOST_FOR_QUICK:
        remedy = "The person can run `afterword source list`, which verifies them all."
        return Check(name, "timeout", "Left out, for their number.", remedy, complete=False)
    faults = [f"{root}: {each}" for root in roots for each in portable.withheld(root)]
    if not faults:
        return Check(name, "ok", f"{counted(size, 'memory', 'memories')} verified.")
    # The names of stray files are anyone's text, which an agent has no need of.
    named = [] if workspace.caller.is_agent else faults[:_MOST_NAMED]
    detail = "; ".join([f"{len(faults):,} withheld, as `afterword source list` shows", *named])
    return Check(name, "corrupt", f"{detail}.", WITHHELD_REMEDY)
