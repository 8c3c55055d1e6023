"""Raw evidence: events and log files, kept exactly as they were delivered."""

from collections.abc import Collection
from pathlib import Path
from typing import IO

from afterword import files
from afterword.errors import InvalidInput, Refused
from afterword.locations import Locations
from afterword.records import RawEvidence, now
from afterword.runtime import Workspace
from afterword.store.history.evidence import CHUNK_BYTES
from afterword.store.projects.detection import is_in_worktree

EVENTS = "events.jsonl"
"""The name of a turn's live events, as against a log file's own name."""


def require_private_place(locations: Locations) -> None:
    """Raw evidence holds unredacted secrets, so it is never kept where Git could publish it."""
    if is_in_worktree(locations.library):
        raise Refused(
            f"Raw capture is refused, because {locations.library} is inside a Git worktree. "
            "Move the library, or set AFTERWORD_HOME to a folder outside one."
        )


def keep(
    workspace: Workspace, name: str, stream: IO[bytes], size: int, related: Collection[str]
) -> None:
    """Keep the first `size` bytes as evidence of the caller's session. Raises Refused."""
    require_private_place(workspace.runtime.locations)
    # One transaction, or a purge in between could sweep away the first chunks.
    with workspace.write(adds=True) as txn:
        pieces = (stream.read(min(CHUNK_BYTES, size - at)) for at in range(0, size, CHUNK_BYTES))
        assert txn.view.project and workspace.caller.session
        evidence = RawEvidence(
            project=txn.view.project,
            session=workspace.caller.session,
            name=name,
            time=now(),
            size=size,
            chunks=tuple(map(txn.tables.exhibits.put_chunk, pieces)),
            related=tuple(sorted(related)),
        )
        screens = txn.tables.screens
        if txn.tables.exhibits.holds(evidence, screens.current()):
            raise Refused("It holds a value from the vault, or a purged text.")
        if txn.tables.exhibits.holds(evidence, screens.facts_of(evidence.project).at(0)):
            raise Refused("It holds the text of a purged memory.")
        txn.tables.exhibits.add_raw(evidence)


def export(workspace: Workspace, folder: Path) -> list[Path]:
    """Write this project's raw evidence into `folder`, one file a piece."""
    written = []
    with workspace.read() as txn:
        exhibits = txn.tables.exhibits
        pieces = [raw for raw in exhibits.raw() if raw.project == txn.view.project]
        try:
            for number, raw in enumerate(pieces, 1):
                files.make_private_folder(folder)
                written.append(folder / f"{number:05}-{Path(raw.name).name}")
                with files.replacing(written[-1]) as file:
                    file.writelines(exhibits.content(raw))
        except OSError as error:
            raise InvalidInput(f"{folder} cannot be written: {error.strerror}.") from error
    return written
