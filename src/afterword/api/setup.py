"""The API for the first run: creates the library, and finds other tools' memory to import."""

import os
import shlex
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.api.access import Facade
from afterword.api.settings import Configuration
from afterword.errors import InvalidInput
from afterword.importers.items import Format
from afterword.importers.registry import all_formats, manual_exports
from afterword.importers.report import ImportReport
from afterword.projects import documents
from afterword.projects.documents import FoundDocuments as FoundDocuments


@dataclass
class ImportOffer:
    """A file or folder of another tool's memory that can be imported, and the outcome."""

    format: str
    path: str
    preview: ImportReport | None = None
    report: ImportReport | None = None
    """None unless it was imported."""
    fault: str | None = None

    @property
    def command(self) -> str:
        return f"afterword import {shlex.quote(self.path)}"


@dataclass(frozen=True)
class RequiredExport:
    """An installed tool whose memory the person has to export before it can be imported."""

    tool: str
    how: str
    command: str


class Setup(Facade):
    """The steps of `afterword setup` that no other command has. For a person only."""

    def has_library(self) -> bool:
        return self._workspace.runtime.database.exists()

    def create_library(self) -> None:
        """Create the library and its key now, instead of at the first write."""
        with self._workspace.runtime.database.write(create=True):
            pass

    def use_cautious_settings(self) -> None:
        """Have agents' notes wait for review, and turn memory off except where it is turned on."""
        settings = Configuration(self._workspace)
        settings.set("strict", True)
        settings.set("mode", "off")

    def find_wiki(self) -> Path | None:
        """Return the wiki folder that DeepSeek Harness's environment names, if it exists."""
        wiki = Path(os.environ.get("DSH_WIKI_ROOT") or os.devnull).expanduser()
        return wiki if wiki.is_dir() else None

    def find_documents(self) -> list[FoundDocuments]:
        """Return this repository's decision records and docs that are not bound yet."""
        return documents.find(self._workspace)

    def find_imports(self, folders: Sequence[Path] = ()) -> list[ImportOffer]:
        """Find importable data at each format's default paths, and in `folders`."""
        offers: dict[str, ImportOffer] = {}
        for each in all_formats():
            for path in (*each.default_paths(), *folders):
                real = os.path.realpath(path)
                if real not in offers and _has_format(each, path):
                    offers[real] = ImportOffer(each.title, str(path))
        return list(offers.values())

    def find_exports(
        self, plugins: Collection[str], offers: Iterable[ImportOffer]
    ) -> list[RequiredExport]:
        """Return the installed tools that need a manual export, since no offer has their data.

        `plugins` are the titles of the memory plugins that a host has.
        """
        readable = {each.format for each in offers if not each.fault}
        return [
            RequiredExport(each.title, each.how, f"afterword import {each.file}")
            for each in manual_exports()
            if (each.title in plugins or each.is_installed())
            and each.redundant_with not in readable
        ]


def _has_format(format: Format, path: Path) -> bool:
    with suppress(OSError, InvalidInput):
        return path.exists() and format.recognizes(path)
    return False
