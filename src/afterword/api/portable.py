"""The API for a team's portable repository. `Library.publish` writes to one."""

import os
from pathlib import Path

from afterword.api.access import Facade
from afterword.projects.portable import discovery, disputes, notices, offers
from afterword.projects.portable.check import CheckResult as CheckResult
from afterword.projects.portable.check import check as check
from afterword.projects.portable.discovery import FoundRepository as FoundRepository
from afterword.projects.portable.disputes import Dispute as Dispute
from afterword.projects.portable.offers import Offer as Offer


class Portable(Facade):
    """Finds portable repositories, and offers and settles their memories. For a person only."""

    def find(self) -> list[FoundRepository]:
        """Return the committed ones that are not bound. `sources.add_folder` binds one."""
        return discovery.discover(self._workspace)

    def decline(self, folder: str | os.PathLike[str]) -> None:
        """Stop offering a folder that `find` returned."""
        discovery.decline(self._workspace, Path(folder))

    def take_notices(self) -> list[str]:
        """Return what waits for the person, and the news, which then counts as shown."""
        due = notices.due_notices(self._workspace, repeat_open=True)
        notices.record_shown(self._workspace, due)
        return [each.text for each in due]

    def offers(self, folder: str | os.PathLike[str]) -> list[Offer]:
        """Return the notes, fixes and instructions that `publish` can be told to `pick`."""
        with self._workspace.read_unchecked() as txn:
            return offers.offers(txn, Path(folder).expanduser().resolve())

    def disputes(self) -> list[Dispute]:
        """Return the memories with competing versions that wait to be settled."""
        return [each for each in disputes.disputes(self._workspace) if each.is_open]

    def dispute(self, id: str) -> Dispute:
        """Return the versions of one memory, also one that a teammate merely changed later."""
        return disputes.find(self._workspace, id)

    def settle(self, dispute: Dispute, keep: str) -> str | None:
        """Keep the version with this id, and return the file to commit, if there is one."""
        return disputes.settle(self._workspace, dispute, keep)
