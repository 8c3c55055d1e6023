"""What `setup` offers on this machine, in four questions, and what each step does."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from afterword.api.library import Library
from afterword.cli import migrate
from afterword.cli.distill import notes_explanation
from afterword.cli.history import run_harvest
from afterword.cli.hosts import connect, privacy_notices
from afterword.cli.output import progress_bars, warn
from afterword.cli.setup_questions import Question, Step
from afterword.cli.sources import bind
from afterword.errors import HostError, InvalidInput, ModelError
from afterword.host_specs.registry import HOST_SPECS
from afterword.hosts.installers.base import Installer
from afterword.hosts.installers.lookup import INSTALLERS
from afterword.text.plurals import counted


class Flags(NamedTuple):
    """The options of `setup`."""

    yes: bool
    cautious: bool
    allow_tools: bool
    harvest: bool
    bring: bool
    docs: bool
    distill: bool
    quiet: bool


class Plan:
    """Builds the questions. Its steps fill `result`, which is what `--json` prints."""

    def __init__(self, library: Library, flags: Flags, echo: Callable[[str], None]) -> None:
        self._library, self._flags, self._echo = library, flags, echo
        self._hosts = [host for host in INSTALLERS.values() if host.is_present()]
        self._allows_tools = False
        self._to_connect: list[Installer] = []
        self._hosts_to_read: list[str] = []
        self.plugins = migrate.find_plugins()
        self.errors: list[str] = []
        self.result: dict[str, Any] = {"hosts": [], "documents": []}

    def questions(self) -> list[Question]:
        """Return those that have something to offer, in the order in which their steps run."""
        library = self._library
        questions = (
            Question(
                "Connect your coding agents?" if self._hosts else "Get the search model?",
                [*self._model_steps(), *self._host_steps()],
                " ".join(privacy_notices(library)) * bool(self._hosts),
            ),
            # Imports first, since another tool may have had a project's capture off.
            Question(
                "Learn from your earlier work?",
                [*self._import_steps(), *self._harvest_steps()],
                "It is read on this machine, and secrets are redacted.",
                # Memory is off in every project then.
                is_asked=not self._flags.cautious,
            ),
            Question(
                f"Recall from documents too, in {library.projects.display_name()}?",
                [*self._document_steps()],
            ),
            Question("Have your own model take notes?", [*self._note_steps()]),
        )
        return [each for each in questions if each.steps]

    def finish(self) -> None:
        """Do the work that depends on several steps."""
        for host in self._to_connect:
            self._connect(host)
        if self._hosts_to_read:
            self._library.history.allow(self._hosts_to_read)
            self.result["harvest"] = report = run_harvest(self._library, quiet=True)
            sessions = counted(report.files, "past session")
            self._echo(f"Read {sessions}, with {counted(report.messages, 'new message')}.")
            if report.gaps or report.unreadable:
                self._echo("`afterword gaps` says what could not be read.")

    def _model_steps(self) -> Iterator[Step]:
        def install() -> None:
            try:
                with progress_bars() as progress:
                    self._library.model.install(progress=progress)
            except ModelError as error:
                warn(str(error))

        if self._library.model.status().installable:
            label = "Download a search model (about 220 MB), to match by meaning and not just words"
            yield Step(label, install, "afterword model install", self._flags.yes)

    def _host_steps(self) -> Iterator[Step]:
        def allow() -> None:
            self._allows_tools = True

        for host in self._hosts:
            later = f"afterword install {host.spec.id}"
            label = f"Add Afterword to the settings of {host.spec.title}"
            yield Step(label, partial(self._to_connect.append, host), later, self._flags.yes)
        if asking := [host.spec for host in self._hosts if host.spec.can_allow_tools]:
            titles = ", ".join(each.title for each in asking)
            label = f"Let the agent search and save memories without a permission dialog ({titles})"
            later = f"afterword install {asking[0].id} --allow-tools"
            yield Step(label, allow, later, self._flags.allow_tools)

    def _connect(self, host: Installer) -> None:
        try:
            change = connect(self._library, host, allow_tools=self._allows_tools, quiet=True)
        except HostError as error:
            self.errors.append(str(error))
            return
        self.result["hosts"].append(change)
        self._echo(f"{host.spec.title} is connected. {host.spec.next_step or ''}".strip())

    def _import_steps(self) -> Iterator[Step]:
        library, flags = self._library, self._flags
        folders = [folder for each in self.plugins for folder in each.folders]
        self.result["imports"] = library.setup.find_imports(folders)
        for offer in self.result["imports"]:
            what = offer.format
            if not (flags.yes or flags.cautious) and not (what := migrate.preview(library, offer)):
                continue
            run = partial(migrate.run_import, library, offer, quiet=flags.quiet)
            yield Step(f"Import {what}", run, offer.command, flags.bring and not flags.cautious)

    def _harvest_steps(self) -> Iterator[Step]:
        flags = self._flags
        for host, count in self._library.history.unread_logs().items():
            label = f"Read {counted(count, 'past session')} of {HOST_SPECS[host].title}"
            run = partial(self._hosts_to_read.append, host)
            yield Step(label, run, "afterword harvest", flags.harvest and not flags.cautious)

    def _document_steps(self) -> Iterator[Step]:
        library, flags = self._library, self._flags
        if wiki := library.setup.find_wiki():
            later = f"afterword source add --personal {shlex.quote(str(wiki))}"
            run = partial(self._bind, wiki, personal=True)
            yield Step(f"The wiki {wiki}, in all projects", run, later, flags.yes)
        for found in library.setup.find_documents():
            path, later = Path(found.path), f"afterword source add {shlex.quote(found.path)}"
            label = f"{path.name}/, {counted(found.pages, 'page')}" if path.is_dir() else path.name
            yield Step(label, partial(self._bind, path), later, flags.docs)
        self.result["portable"] = [x for x in library.portable.find() if not x.is_declined]
        # No flag binds one, since its rules reach every session.
        for team in self.result["portable"]:
            count = counted(team.memories, "memory", "memories")
            label = f"{count} from your team in {team.relative_path}. Its rules go to every session"
            decline = partial(library.portable.decline, team.path)
            yield Step(label, partial(self._bind, Path(team.path)), team.command, False, decline)

    def _bind(self, path: Path, *, personal: bool = False) -> None:
        try:
            binding = bind(self._library, path, personal=personal, quiet=self._flags.quiet)
        except InvalidInput as error:
            warn(str(error))
            return
        if personal:
            self.result["wiki"] = binding
        else:
            self.result["documents"].append(binding)

    def _note_steps(self) -> Iterator[Step]:
        def turn_on() -> None:
            self._library.settings.set("distill", True)
            self._echo("Notes are on for new sessions. `afterword distill` does past ones.")

        if not (settings := self._library.settings.overall()).distill:
            later = "afterword config set distill true"
            yield Step(notes_explanation(settings), turn_on, later, self._flags.distill)
