"""Hints that suggest `project link` or `project split` when a checkout may be misassigned."""

from contextlib import suppress
from typing import NamedTuple

from afterword.errors import AfterwordError
from afterword.runtime.workspace import Workspace
from afterword.store.tables import Tables
from afterword.text.escaping import quoted

WAS_SPLIT = "split"
"""The flag of a project that `project split` has processed."""

_SHOWN_FLAG = "told how to link"
_MIXED_HINT = (
    "This project's memory may hold records of a checkout that has another remote. "
    "To take them apart: afterword project split"
)


class LinkHint(NamedTuple):
    """A hint's text, the key of its "shown" flag, and whether it has been shown."""

    text: str
    key: tuple[str, ...]
    was_shown: bool


def link_hint(workspace: Workspace) -> LinkHint | None:
    """Return the hint for this checkout, if any. Not for agents: it can name another project."""
    with suppress(AfterwordError), workspace.read_unchecked() as txn:
        tables = txn.tables
        location = tables.resolver.effective(workspace.locate(workspace.runtime.layers()))
        match = tables.resolver.match(location)
        checkout = location.identifiers.get("clone") or location.identifiers.get("folder", "")
        if (other := tables.resolver.near_match(location, match)) and tables.projects.has_records(
            other
        ):
            name = quoted(tables.projects.name(other) or "")
            text = (
                f"This checkout does not share the memory of {name}, which is in a folder above "
                "it, or had the same folder or remote.\n"
                f"If they are one project: afterword project link {other[:8]}"
            )
            if tables.origins.has_unknown(other) and not tables.flags.has(WAS_SPLIT, other):
                text += "\nTo get only what was stored from here: afterword project split"
            return LinkHint(
                text, (_SHOWN_FLAG, checkout, other), tables.flags.has(_SHOWN_FLAG, checkout, other)
            )
        if (own := txn.view.project) and _may_be_mixed(tables, own):
            return LinkHint(
                _MIXED_HINT,
                (_SHOWN_FLAG, checkout, own),
                tables.flags.has(_SHOWN_FLAG, checkout, own),
            )
    return None


def record_shown(workspace: Workspace, hint: LinkHint) -> None:
    """Record that the hint was shown. If that fails, it is shown again."""
    with suppress(AfterwordError), workspace.runtime.database.write() as tables:
        tables.flags.add(*hint.key)


def _may_be_mixed(tables: Tables, project: str) -> bool:
    """Whether the project may contain records from clones with different remotes.

    Format 1 let such clones share a project, and recorded no origins.
    """
    own = [project]
    has_others = tables.checkouts.parted_from(own) or (
        len(tables.aliases.of(own, "clone")) > 1 and len(tables.aliases.of(own, "remote")) > 1
    )
    is_unsplit = has_others and not tables.flags.has(WAS_SPLIT, project)
    return bool(is_unsplit and tables.origins.has_unknown(project))
