"""Raw evidence: events and log files, kept exactly as they were delivered."""

from collections.abc import Collection
from pathlib import Path
from typing import IO

from afterword import files
from afterword.errors import InvalidInput, Refused
from afterword.locations import Locations
from afterword.records import RawEvidence, now
from afterword.runtime.workspace import Workspace
from afterword.store.history.evidence import CHUNK_BYTES
from afterword.store.projects.locate import is_in_worktree

EVENTS = "events.jsonl"
"""The name under which a turn's live events are stored. A log file keeps its own name."""


def require_outside_worktree(locations: Locations) -> None:
    """Raise Refused if the library is inside a Git worktree.

    Raw evidence contains unredacted secrets, so it is never kept where Git could publish it.
    """
    if is_in_worktree(locations.library):
        raise Refused(
            f"Raw capture is refused, because {locations.library} is inside a Git worktree. "
            "Move the library, or set AFTERWORD_HOME to a folder outside one."
        )


def keep(
    workspace: Workspace, name: str, stream: IO[bytes], size: int, related: Collection[str]
) -> None:
    """Store the first `size` bytes as evidence of the caller's session. Raises Refused."""
    require_outside_worktree(workspace.runtime.locations)
    # One transaction, or a purge in between could delete the first chunks as unreferenced.
    with workspace.write(adds=True) as txn:
        chunks = (stream.read(min(CHUNK_BYTES, size - at)) for at in range(0, size, CHUNK_BYTES))
        assert txn.view.project and workspace.caller.session
        evidence = RawEvidence(
            project=txn.view.project,
            session=workspace.caller.session,
            name=name,
            time=now(),
            size=size,
            chunks=tuple(map(txn.tables.evidence.put_chunk, chunks)),
            related=tuple(sorted(related)),
        )
        blocklist = txn.tables.blocklist
        if txn.tables.evidence.contains(evidence, blocklist.current()):
            raise Refused("It holds a value from the vault, or a purged text.")
        if txn.tables.evidence.contains(evidence, blocklist.facts_of(evidence.project).at(0)):
            raise Refused("It holds the text of a purged memory.")
        txn.tables.evidence.add_raw(evidence)


def export(workspace: Workspace, folder: Path) -> list[Path]:
    """Write each of this project's raw evidence records to a file in `folder`."""
    written = []
    with workspace.read() as txn:
        store = txn.tables.evidence
        records = [raw for raw in store.raw() if raw.project == txn.view.project]
        try:
            for number, raw in enumerate(records, 1):
                files.make_private_folder(folder)
                written.append(folder / f"{number:05}-{Path(raw.name).name}")
                with files.atomic_write(written[-1]) as file:
                    file.writelines(store.content(raw))
        except OSError as error:
            raise InvalidInput(f"{folder} cannot be written: {error.strerror}.") from error
    return written
