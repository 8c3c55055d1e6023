"""How an export of the whole library names a project, and how another library finds it again.

Besides the id and the name it gives what sync goes by: hashes of the project's remotes, or of
its folder if it is no repository.
"""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from afterword.memory.write_transaction import WriteTransaction
from afterword.store.tables import Tables

Ref = dict[str, Any]


def of_library(tables: Tables) -> dict[str, Ref]:
    """By project."""
    projects, outlines = tables.projects, tables.projects.outlines()
    marks = {x: {y: outlines[y].mark for y in projects.members(x)} for x in projects.ids()}
    # Projects that a person has parted would otherwise be joined again.
    owners = Counter(mark for each in marks.values() for mark in {*each.values()})
    refs: dict[str, Ref] = {}
    for project, members in marks.items():
        ref = refs.setdefault(project, {"id": project, "name": outlines[project].name})
        for member, mark in members.items():
            if mark and owners[mark] == 1:
                kind = "remotes" if tables.aliases.has_remote(member) else "places"
                ref[kind] = [*dict.fromkeys([*ref.get(kind, ()), mark])]
    return refs


def find(txn: WriteTransaction, project: str, ref: Mapping[str, Any]) -> str | None:
    """The project with this id, or else with one of the marks. It may be a deleted one."""
    tables = txn.tables
    if tables.projects.name(project) is not None:
        return project
    owners = tables.memo.get("project marks", txn.stamp.change, lambda: _owners(tables))
    return next(filter(None, map(owners.get, _marks(ref, "remotes", "places"))), None)


def adopt(txn: WriteTransaction, project: str, name: str, ref: Mapping[str, Any]) -> str:
    """Make room for the records of a project. A later clone of its remote will find them."""
    tables = txn.tables
    if not (known := tables.projects.name(project)):
        remotes = _marks(ref, "remotes")[:1] if known is None else []
        aliases = {tables.aliases.new("remote", mark): "remote" for mark in remotes}
        mark = next(iter(_marks(ref, "remotes", "places")), None)
        tables.projects.record(project, name, aliases, txn.caller.author, mark)
    return tables.projects.leader(project)


def _owners(tables: Tables) -> dict[str, str]:
    """Of several projects with one mark, one that a folder leads to."""
    projects, outlines = tables.projects, tables.projects.outlines()
    ordered = sorted(outlines, key=lambda each: projects.has_folder(projects.leader(each)))
    return {mark: each for each in ordered if (mark := outlines[each].mark)}


def _marks(ref: Mapping[str, Any], *kinds: str) -> list[str]:
    lists = (ref[kind] for kind in kinds if isinstance(ref.get(kind), list))
    return [x for each in lists for x in map(str, each) if re.fullmatch("[0-9a-f]{64}", x)]
