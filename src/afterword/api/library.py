"""`Library`, the public API. Every front end goes through this class.

It inherits recall from `reader.py`, writes from `writer.py` and verdicts from `review.py`. This
file adds the other facades, purging, import and export, and maintenance.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.api import status
from afterword.api.access import open_to_agents, person_only
from afterword.api.review import Reviewer
from afterword.api.vault import Vault
from afterword.errors import ModelError
from afterword.importers.report import ExportReport as ExportReport
from afterword.importers.report import ImportReport as ImportReport
from afterword.importers.report import Reason as Reason
from afterword.locations import Locations
from afterword.maintenance import model_setup
from afterword.memory import purge
from afterword.memory.permissions import require_person
from afterword.records import Excerpt, Memory, Progress, Record
from afterword.runtime.workspace import open_workspace

if TYPE_CHECKING:
    from afterword.api.audit import Audit
    from afterword.api.backups import Backups, RemainingCopy
    from afterword.api.browse import Browse
    from afterword.api.check_result import Check
    from afterword.api.distill import Distill
    from afterword.api.embedding_model import Model
    from afterword.api.explore import Explore
    from afterword.api.history import History
    from afterword.api.key_manager import KeyManager
    from afterword.api.knowledge import Knowledge
    from afterword.api.notifier import Notifier
    from afterword.api.organize import Tidy
    from afterword.api.portable import Portable
    from afterword.api.projects import Projects
    from afterword.api.purge_text import TextPurge
    from afterword.api.settings import Configuration
    from afterword.api.setup import Setup
    from afterword.api.sources import Sources
    from afterword.api.sync import Sync
    from afterword.api.truth import Truth
    from afterword.memory.import_side_effects import ManualStep as ManualStep
    from afterword.memory.purge_quotes import Quote as Quote
    from afterword.memory.purge_text import Occurrence as Occurrence
    from afterword.projects.portable.publish import PublishResult as PublishResult
    from afterword.store.salvage.report import SalvageReport as SalvageReport
    from afterword.text.quotations import QuotationIndex


class Library(Reviewer):
    """The memory of one project, together with the personal memory.

    Every method can raise LibraryError. Those that take an id also take its first characters,
    and can raise NotFound. A write that the rules or the mode forbid raises Refused, and so does
    an agent's call of a method that is not `open_to_agents`.
    """

    @property
    @open_to_agents
    def history(self) -> "History":
        from afterword.api.history import History  # Recall has no need of the log readers.

        return History(self.workspace)

    @property
    @person_only("have past sessions sent to a model")
    def distill(self) -> "Distill":
        from afterword.api.distill import Distill

        return Distill(self.workspace)

    @property
    @open_to_agents
    def vault(self) -> Vault:
        return Vault(self.workspace)

    @property
    @person_only("lock, unlock or change the key")
    def key_manager(self) -> "KeyManager":
        """The key manager: the passphrase and key rotation."""
        from afterword.api.key_manager import KeyManager

        return KeyManager(self.workspace)

    @property
    @person_only("make, list or restore backups")
    def backups(self) -> "Backups":
        from afterword.api.backups import Backups

        return Backups(self.workspace)

    @property
    @open_to_agents
    def notify(self) -> "Notifier":
        from afterword.api.notifier import Notifier

        return Notifier(self.workspace)

    @property
    @person_only("audit the agents' use of memory")
    def audit(self) -> "Audit":
        from afterword.api.audit import Audit

        return Audit(self.workspace)

    @property
    @person_only("browse the library")
    def browse(self) -> "Browse":
        from afterword.api.browse import Browse

        return Browse(self.workspace)

    @property
    @person_only("browse the library")
    def explore(self) -> "Explore":
        from afterword.api.explore import Explore

        return Explore(self.workspace)

    @property
    @open_to_agents
    def sync(self) -> "Sync":
        from afterword.api.sync import Sync

        return Sync(self.workspace)

    @property
    @open_to_agents
    def truth(self) -> "Truth":
        from afterword.api.truth import Truth

        return Truth(self.workspace)

    @property
    @open_to_agents
    def tidy(self) -> "Tidy":
        from afterword.api.organize import Tidy

        return Tidy(self.workspace)

    @property
    @open_to_agents
    def projects(self) -> "Projects":
        from afterword.api.projects import Projects

        return Projects(self.workspace)

    @property
    @open_to_agents
    def sources(self) -> "Sources":
        from afterword.api.sources import Sources

        return Sources(self.workspace)

    @property
    @person_only("manage the team's memory")
    def portable(self) -> "Portable":
        from afterword.api.portable import Portable

        return Portable(self.workspace)

    @property
    @open_to_agents
    def settings(self) -> "Configuration":
        from afterword.api.settings import Configuration

        return Configuration(self.workspace)

    @property
    @open_to_agents
    def model(self) -> "Model":
        from afterword.api.embedding_model import Model

        return Model(self.workspace)

    @property
    @person_only("run the set-up")
    def setup(self) -> "Setup":
        from afterword.api.setup import Setup

        return Setup(self.workspace)

    @property
    @open_to_agents
    def locations(self) -> Locations:
        """The paths of the library, its key and its settings."""
        return self._runtime.locations

    @open_to_agents
    def require_person(self, action: str) -> None:
        """Raise Refused for an agent. For a front end's own actions, and before it prompts."""
        require_person(self.caller, action)

    @person_only("browse the library")
    def knowledge(self, limit: int = 3, *, category: str | None = None) -> "Knowledge":
        """Return what recall knows of this project: up to `limit` items of each category."""
        from afterword.api import knowledge

        with self.request():
            self._derive_excerpts()
            self._refresh_wiki(pages=False)
            return knowledge.summarize(self.workspace, limit, category)

    @person_only("see the recovery code")
    def recovery_code(self) -> str:
        return self._runtime.database.recovery_code()

    @person_only("change the key")
    def import_key(self, code: Callable[[], str]) -> None:
        """Make the recovery code that `code` returns this device's key."""
        self._runtime.database.import_key(code())

    @person_only("purge")
    def purge(self, id: str) -> Record:
        """Permanently erase every revision of a record, and return its tombstone.

        An excerpt is erased by erasing the messages that it quotes.
        """
        with self.workspace.write() as txn:
            tombstone = purge.purge(txn, txn.find_excerpt(id) or txn.find(id))
        self._runtime.database.erase_purged_bytes()
        return tombstone

    @person_only("search all projects for a text")
    def find_text(self, text: str) -> list["Occurrence"]:
        """Find the records of all projects that contain `text`, also encoded or in a revision."""
        from afterword.api import purge_text

        return purge_text.find(self.workspace, text)

    @person_only("purge")
    def purge_text(self, text: str) -> "TextPurge":
        """Permanently redact `text` in all projects and the snapshots, and blocklist it."""
        from afterword.api import purge_text

        return purge_text.purge(self.workspace, text)

    @person_only("allow a purged text again")
    def allow_text(self, text: str) -> None:
        """Remove a purged text from the blocklist. Nothing that was erased comes back."""
        from afterword.api import purge_text

        purge_text.allow(self.workspace, text)

    @person_only("search revisions")
    def holding(self, text: str) -> list[Memory]:
        """Return the memories and proposals here with `text` in any revision, retired ones too."""
        with self.workspace.read() as txn:
            return purge.memories_containing(txn, text)

    @person_only("purge")
    def quotations_of(self, id: str) -> "QuotationIndex":
        """Collect the text of a record that is about to be purged, for `still_quoting`."""
        from afterword.memory.purge_quotes import quotations_of

        with self.workspace.read() as txn:
            record = txn.find_any(id)
            quoted = txn.evidence(record) if isinstance(record, Excerpt) else ()
            return quotations_of(txn.tables, quoted or [record])

    @person_only("search all projects")
    def still_quoting(self, purged: "QuotationIndex") -> tuple["Quote", ...]:
        """Return the records of any project that repeat the purged text in any revision."""
        from afterword.memory.purge_quotes import still_quoting

        with self.workspace.read() as txn:
            return still_quoting(txn.tables, purged)

    @person_only("make, list or restore backups")
    def remnants(self) -> list["RemainingCopy"]:
        """Return the snapshots, backups and remotes that may still contain purged text."""
        from afterword.api.backups import REMOTE, RemainingCopy
        from afterword.sync.targets import remote_names

        remotes = [RemainingCopy(x, REMOTE, certain=False) for x in remote_names(self.workspace)]
        return [*self.backups.remnants(), *remotes]

    @open_to_agents
    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        dry_run: bool = False,
        here: bool = False,
        progress: Progress | None = None,
    ) -> ImportReport:
        """Import an export, another tool's memory, Markdown notes or session logs, and index it.

        `format` overrides format detection, and `here` ignores the projects that another tool
        names. A `dry_run` gives the same report and changes nothing.
        """
        from afterword.api.imports import import_path

        if dry_run:
            return import_path(
                self.workspace, Path(path), progress, format, here=here, dry_run=True
            )
        earlier = model_setup.long_backlog(self._runtime)
        report = import_path(self.workspace, Path(path), progress, format, here=here)
        try:
            model_setup.embed_backlog(self._runtime, progress, skip=earlier)
        except ModelError as error:
            report.warning = f"The records are searchable by keyword only. {error}"
        return report

    @person_only("export the library")
    def export_file(
        self,
        path: str | os.PathLike[str],
        *,
        everything: bool = False,
        personal: bool = True,
        forgotten: bool = False,
    ) -> ExportReport:
        """Write this project and the `personal` memory, or `everything`, as plain JSON Lines.

        What is `forgotten` is left out unless it is asked for.
        """
        from afterword.importers.export.jsonl import ExportSelection, export_file

        return export_file(
            self.workspace, Path(path), ExportSelection(everything, personal, forgotten)
        )

    @person_only("export the library")
    def export_markdown(
        self, folder: str | os.PathLike[str], *, everything: bool = False
    ) -> ExportReport:
        """Write the live memories to MEMORY.md and USER.md, for people to read."""
        from afterword.importers.export.markdown import export_folder

        return export_folder(self.workspace, Path(folder), everything=everything)

    @person_only("publish memories")
    def publish(
        self, folder: str | os.PathLike[str], *, pick: Sequence[str] = ()
    ) -> "PublishResult":
        """Write this project's confirmed memories and corrections to a portable repository.

        `pick` has ids from `portable.offers`, which are confirmed first.
        """
        from afterword.projects.portable.publish import publish

        return publish(self.workspace, folder, [pick] if isinstance(pick, str) else pick)

    @open_to_agents
    def status(self) -> status.Status:
        """Report the state of library, project and model. A failure is reported, not raised."""
        return status.report(self.workspace)

    @open_to_agents
    def doctor(self, *, quick: bool = False) -> list["Check"]:
        """Check each layer: thoroughly, or if `quick` within a few seconds."""
        from afterword.api.doctor import run_checks

        return run_checks(self.workspace, quick=quick)

    @person_only("salvage the library")
    def salvage(self, *, progress: Progress | None = None) -> "SalvageReport | None":
        """Replace a damaged library with what can be read of it. None if it is not damaged."""
        from afterword.maintenance.repair import salvage

        return salvage(self.workspace, progress)

    @person_only("rebuild the indexes")
    def rebuild(self, *, progress: Progress | None = None) -> bool:
        """Rebuild heads, indexes and vectors. False if there is no library yet."""
        from afterword.maintenance.repair import rebuild

        return rebuild(self.workspace, progress)


def open(
    cwd: str | os.PathLike[str] | None = None, *, home: str | os.PathLike[str] | None = None
) -> Library:
    """Open the library for the project of `cwd`. Nothing is created until the first write.

    `home` overrides `AFTERWORD_HOME`. Inside an agent's shell, the library acts as that agent.
    """
    return Library(open_workspace("python", cwd, home))


def open_for(front_end: str) -> Library:
    """Open the library in the working directory, and record `front_end` in the person's writes."""
    return Library(open_workspace(front_end))
