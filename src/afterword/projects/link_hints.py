"""Tells a person how to link a checkout that was kept apart from a project it may be."""

from contextlib import suppress
from typing import NamedTuple

from afterword.errors import AfterwordError
from afterword.runtime import Workspace
from afterword.store.tables import Tables
from afterword.text.display import quoted

WAS_SPLIT = "split"
"""The mark of a project that `project split` has looked through."""

_TOLD = "told how to link"
_MIXED = (
    "This project's memory may hold records of a checkout that has another remote. "
    "To take them apart: afterword project split"
)


class LinkHint(NamedTuple):
    text: str
    key: tuple[str, ...]
    is_told: bool


def link_hint(workspace: Workspace) -> LinkHint | None:
    """It names another project, so it is not for an agent."""
    with suppress(AfterwordError), workspace.read_unchecked() as txn:
        tables = txn.tables
        place = tables.resolver.effective(workspace.place(workspace.runtime.layers()))
        match = tables.resolver.match(place)
        here = place.marks.get("clone") or place.marks.get("folder", "")
        if (other := tables.resolver.near_match(place, match)) and tables.projects.has_records(
            other
        ):
            name = quoted(tables.projects.name(other) or "")
            text = (
                f"This checkout does not share the memory of {name}, which is in a folder above "
                "it, or had the same folder or remote.\n"
                f"If they are one project: afterword project link {other[:8]}"
            )
            if tables.origins.has_unknown(other) and not tables.marks.has(WAS_SPLIT, other):
                text += "\nTo get only what was stored from here: afterword project split"
            return LinkHint(text, (_TOLD, here, other), tables.marks.has(_TOLD, here, other))
        if (own := txn.view.project) and _may_be_mixed(tables, own):
            return LinkHint(_MIXED, (_TOLD, here, own), tables.marks.has(_TOLD, here, own))
    return None


def mark_told(workspace: Workspace, hint: LinkHint) -> None:
    """If that fails, they are told again."""
    with suppress(AfterwordError), workspace.runtime.database.write() as tables:
        tables.marks.add(*hint.key)


def _may_be_mixed(tables: Tables, project: str) -> bool:
    """Format 1 let clones with different remotes share a project, and recorded no origins."""
    own = [project]
    has_others = tables.checkouts.parted_from(own) or (
        len(tables.aliases.of(own, "clone")) > 1 and len(tables.aliases.of(own, "remote")) > 1
    )
    is_unsplit = has_others and not tables.marks.has(WAS_SPLIT, project)
    return bool(is_unsplit and tables.origins.has_unknown(project))
