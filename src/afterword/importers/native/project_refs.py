"""Project references in a whole-library export, and their resolution on import.

Besides the id and name, a reference has the fingerprints that sync matches on: hashes of the
project's remotes, or of its folder if it is not a repository.
"""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from afterword.memory.write_transaction import WriteTransaction
from afterword.store.tables import Tables

Ref = dict[str, Any]


def export_refs(tables: Tables) -> dict[str, Ref]:
    """Return the reference of each project, by project id."""
    projects, outlines = tables.projects, tables.projects.outlines()
    fingerprints = {x: {y: outlines[y].mark for y in projects.members(x)} for x in projects.ids()}
    # Omit shared fingerprints, or the import would merge projects that the person has unlinked.
    owners = Counter(
        fingerprint for each in fingerprints.values() for fingerprint in {*each.values()}
    )
    refs: dict[str, Ref] = {}
    for project, members in fingerprints.items():
        ref = refs.setdefault(project, {"id": project, "name": outlines[project].name})
        for member, fingerprint in members.items():
            if fingerprint and owners[fingerprint] == 1:
                kind = "remotes" if tables.aliases.has_remote(member) else "places"
                ref[kind] = [*dict.fromkeys([*ref.get(kind, ()), fingerprint])]
    return refs


def find(txn: WriteTransaction, project: str, ref: Mapping[str, Any]) -> str | None:
    """Return the project with this id, or else with a matching fingerprint. It may be deleted."""
    tables = txn.tables
    if tables.projects.name(project) is not None:
        return project
    owners = tables.cache.get("project marks", txn.stamp.change, lambda: _owners(tables))
    return next(filter(None, map(owners.get, _fingerprints(ref, "remotes", "places"))), None)


def ensure_project(txn: WriteTransaction, project: str, name: str, ref: Mapping[str, Any]) -> str:
    """Create the project if it is missing or deleted, and return the id of its group's leader.

    A new project gets its remote as an alias, so that a later clone finds the records.
    """
    tables = txn.tables
    if not (known_name := tables.projects.name(project)):
        remotes = _fingerprints(ref, "remotes")[:1] if known_name is None else []
        aliases = {tables.aliases.new("remote", fingerprint): "remote" for fingerprint in remotes}
        fingerprint = next(iter(_fingerprints(ref, "remotes", "places")), None)
        tables.projects.record(project, name, aliases, txn.caller.author, fingerprint)
    return tables.projects.leader(project)


def _owners(tables: Tables) -> dict[str, str]:
    """Map each fingerprint to its project, preferring a project that has a folder."""
    projects, outlines = tables.projects, tables.projects.outlines()
    ordered = sorted(outlines, key=lambda each: projects.has_folder(projects.leader(each)))
    return {fingerprint: each for each in ordered if (fingerprint := outlines[each].mark)}


def _fingerprints(ref: Mapping[str, Any], *kinds: str) -> list[str]:
    lists = (ref[kind] for kind in kinds if isinstance(ref.get(kind), list))
    return [x for each in lists for x in map(str, each) if re.fullmatch("[0-9a-f]{64}", x)]
