"""The API for sources that recall searches in place: Markdown folders and TencentDB databases."""

import os
from collections.abc import Sequence
from pathlib import Path

from afterword.api.access import Facade, person_only
from afterword.projects import sources, tencentdb_sources
from afterword.projects.sources import WITHHELD_REMEDY as WITHHELD_REMEDY
from afterword.projects.sources import FolderBinding as FolderBinding
from afterword.projects.tencentdb_sources import TencentDBFile as TencentDBFile
from afterword.projects.tencentdb_sources import TencentDBSource as TencentDBSource
from afterword.records import Progress


class Sources(Facade):
    """Binds, lists and unbinds this project's sources. For a person only."""

    @person_only("bind a source")
    def add_folder(
        self,
        folder: str | os.PathLike[str],
        *,
        personal: bool = False,
        progress: Progress | None = None,
    ) -> FolderBinding:
        """Bind and index a Markdown file, a folder of them, or a portable repository.

        `personal` binds it to all projects.
        """
        return sources.add(self._workspace, Path(folder), personal=personal, progress=progress)

    @person_only("list the sources")
    def folders(self) -> list[FolderBinding]:
        return sources.listing(self._workspace)

    @person_only("list the sources")
    def remove_folder(self, path_or_id: str) -> FolderBinding:
        """Unbind a folder or file, and erase what was read from it. Raises NotFound."""
        return sources.remove(self._workspace, path_or_id)

    @person_only("bind a source")
    def add_tencentdb(
        self, path: Path | None, selectors: Sequence[str] | None
    ) -> list[TencentDBSource]:
        """Bind a database's sources by session key or id, or with None all that are unbound.

        Without `path`, it is the one in `tencentdb_files`. Raises LegacyError or NotFound.
        """
        return tencentdb_sources.add(self._workspace, path, selectors)

    @person_only("list the sources")
    def tencentdb_files(self, path: Path | None = None) -> list[TencentDBFile]:
        """Describe the database at `path`, or else the bound ones and that at the default path."""
        return tencentdb_sources.listing(self._workspace, path)

    @person_only("remove a source")
    def remove_tencentdb(self, selector: str) -> list[str]:
        """Unbind by session key, id or the database's path. Returns the unbound session keys."""
        return tencentdb_sources.remove(self._workspace, selector)
