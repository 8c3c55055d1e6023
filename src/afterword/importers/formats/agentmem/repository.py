"""Importer for agentmem's portable repository."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers import project_folders
from afterword.importers.formats.agentmem.revisions import AgentmemRevision, read_chain
from afterword.importers.idempotency import stable_id
from afterword.importers.items import Format, ImportIssue, Item, ParsedRow
from afterword.runtime.workspace import Workspace

_MARKER_FILE = "portable-memory-repository.yaml"
_KINDS = {"constraint": "rule", "directive": "preference"}


def _root(path: Path) -> Path:
    return path.parent if path.name == _MARKER_FILE else path


def _read(path: Path, workspace: Workspace) -> Iterator[Item]:
    root = _root(path)
    if not (root / _MARKER_FILE).is_file():
        raise InvalidInput(f"{root} has no {_MARKER_FILE}. Name the top folder of the repository.")

    @cache
    def checkout_of(repository: str) -> Path | None:
        return project_folders.find_checkout(repository, workspace.cwd)

    for folder in sorted(root.glob("memories/*/*/")):
        position = f"{folder.parent.relative_to(root).as_posix()}/{folder.name[:19]}"
        try:
            chain = read_chain(folder)
        except InvalidInput as error:
            yield ImportIssue(position, str(error), "failed")
        except OSError as error:
            yield ImportIssue(position, f"it cannot be read: {error.strerror}", "failed")
        else:
            yield from _items(chain, position, checkout_of)
    for loadout in sorted(root.glob("loadouts/*.json")):
        yield ImportIssue(f"loadouts/{loadout.name[:12]}", "a loadout only selects memories")


def _items(
    chain: list[AgentmemRevision], position: str, checkout_of: Callable[[str], Path | None]
) -> Iterator[Item]:
    """Convert a revision chain to memories, each of which supersedes the one before."""
    if chain[-1].text is None:
        yield ImportIssue(position, "it was revoked")
        return
    kind, value = chain[0].scope
    scope: dict[str, Any] = {}
    folder = project = None
    if kind == "global":
        scope = {"scope": "personal"}
    elif kind == "agent":
        scope = {"scope": "personal", "tags": [value], "trust": "pending"}
        yield ImportIssue(position, "it was for one host only, so it waits for review", "altered")
    elif kind == "task":
        scope = {"task": value}
    elif kind in ("repository", "project"):
        project, folder = value, checkout_of(value) if kind == "repository" else None
    else:
        yield ImportIssue(position, "its scope is of an unknown kind", "failed")
        return
    ids = [stable_id("agentmem", each.id) for each in chain]
    for number, revision in enumerate(chain):
        successor = ids[number + 1] if revision is not chain[-1] else None
        row = {
            "id": ids[number],
            "ref": revision.id,
            "text": revision.text,
            "kind": _KINDS.get(str(revision.header.get("kind")), "fact"),
            # The files contain no timestamp.
            "created": revision.path.stat().st_mtime,
            "supersedes": ids[number - 1] if number else None,
            "superseded_by": successor,
            "state": "superseded" if successor else "live",
            **scope,
        }
        if successor:
            row.pop("trust", None)
        yield ParsedRow(
            f"{position} revision {number + 1}", row, folder, project, may_exceed_budget=True
        )


REPOSITORY = Format(
    "agentmem repository",
    lambda path: (_root(path) / _MARKER_FILE).is_file(),
    _read,
    name="agentmem",
    order=30,
)
