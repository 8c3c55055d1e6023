"""The part of the `source` commands that handles TencentDB databases."""

from collections.abc import Sequence
from pathlib import Path

from afterword.api.library import Library
from afterword.api.sources import TencentDBFile, TencentDBSource
from afterword.cli.output import print_json, print_table, say, warn
from afterword.errors import InvalidInput, LegacyError
from afterword.records import local_day
from afterword.text.plurals import counted


def add(library: Library, path: Path | None, selected: list[str] | None, as_json: bool) -> None:
    """Bind the `selected` sources of a database to this project.

    None binds every source that has no project. An empty list prints the available sources and
    raises InvalidInput.
    """
    if selected == []:
        (file,) = library.sources.tencentdb_files(path)
        if file.fault:
            raise LegacyError(file.state, file.fault)
        if not as_json:
            print_files([file], with_advice=False)
        raise InvalidInput("Nothing was bound. Choose with --session KEY, or give --all.")
    bound = library.sources.add_tencentdb(path, selected)
    facts, messages = sum(x.facts for x in bound), sum(x.messages for x in bound)
    if as_json:
        keys = [x.session_key for x in bound]
        print_json({"bound": keys, "facts": facts, "messages": messages})
    elif bound:
        totals = f"{counted(facts, 'fact')} and {counted(messages, 'message')}"
        say(f"Bound {counted(len(bound), 'source')}, with {totals}.")
    else:
        say("Nothing was bound: the file has no source that is without a project.")


def print_files(files: Sequence[TencentDBFile], *, with_advice: bool = True) -> None:
    for file in files:
        say(f"Legacy database {file.path}: {file.state}")
        if file.sources:
            headings = ["Id", "Session key", "Facts", "Messages", "First", "Last", "Project"]
            print_table(headings, [_cells(x, is_counted=not file.fault) for x in file.sources])
        if file.fault:
            warn(file.fault)
    if with_advice and any(not x.projects for file in files for x in file.sources):
        say("To search one from this project: afterword source add [FILE] --session KEY")


def _cells(source: TencentDBSource, *, is_counted: bool) -> list[str]:
    counts = [f"{x:,}" if is_counted else "" for x in (source.facts, source.messages)]
    days = [local_day(x) if x else "" for x in (source.first, source.last)]
    projects = ", ".join(source.projects) + (" (here)" if source.here else "")
    return [source.id[:8], source.session_key, *counts, *days, projects]
