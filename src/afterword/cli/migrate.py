"""The part of `setup` that offers other tools' memory, and says how to turn their plugins off."""

import os
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.api.library import Library
from afterword.cli.common import ask, ask_path
from afterword.cli.import_export import report_import
from afterword.cli.output import progress_bars, warn
from afterword.errors import HostError, InvalidInput, Refused
from afterword.hosts.dsh import layout, predecessors
from afterword.hosts.dsh.predecessors import Advice, Predecessor
from afterword.importers.items import Format
from afterword.importers.manual_exports import EXPORTERS
from afterword.importers.registry import FORMATS
from afterword.importers.report import ImportReport
from afterword.projects import manage, tencentdb_sources
from afterword.text.display import counted

Tell = Callable[[str], None]

_OTHERS = "Markdown notes, or another tool's export"


@dataclass
class Offer:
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
class Export:
    """A tool that is here, and whose memory the person has to export first."""

    tool: str
    how: str
    command: str


def find_plugins() -> list[Predecessor]:
    try:
        return predecessors.find(home) if (home := layout.find_home()) else []
    except HostError as error:
        warn(f"The Harness's other memory plugins could not be looked for. {error}")
        return []


def find_sources(plugins: Iterable[Predecessor]) -> list[Offer]:
    configured = [folder for each in plugins for folder in each.folders]
    offers: dict[str, Offer] = {}
    for each in FORMATS:
        for path in (*each.usual_places(), *configured):
            real = os.path.realpath(path)
            if real not in offers and _holds(each, path):
                offers[real] = Offer(each.title, str(path))
    return list(offers.values())


def find_exports(plugins: Iterable[Predecessor], offers: Iterable[Offer]) -> list[Export]:
    titles = {each.title for each in plugins}
    readable = {each.format for each in offers if not each.fault}
    return [
        Export(each.title, each.how, f"afterword import {each.file}")
        for each in EXPORTERS
        if (each.title in titles or each.is_installed()) and each.needless_with not in readable
    ]


def mention_files(exports: Iterable[Export], tell: Tell) -> None:
    for each in exports:
        tell(f"Not imported: {each.tool}. To bring it in, {each.how}. Then: {each.command}")
    tell(f"To bring in {_OTHERS}: afterword import PATH")


def ask_for_files(
    library: Library, exports: Iterable[Export], tell: Tell, *, quiet: bool
) -> list[Offer]:
    """Asks for each tool's export, and then for anything else."""
    offers: list[Offer] = []

    def take(title: str, question: str) -> bool:
        """Whether the person named something. If it cannot be read, they are asked again."""
        while path := ask_path(f"{question} (Enter skips)"):
            offers.append(named := Offer(title, str(path)))
            offer(library, [named], tell, yes=False, quiet=quiet)
            if not named.fault:
                return True
        return False

    here = manage.name_of(library.workspace)
    tell(f"A file that you name next goes to the project {here}, unless it names its own.")
    for each in exports:
        tell(f"Found: {each.tool}. To bring it in, {each.how}.")
        if not take(each.tool, "The exported file"):
            tell(f"To import it later: {each.command}")
    take("the file or folder", f"A file or folder with {_OTHERS}")
    return offers


def mention(offers: Iterable[Offer], tell: Tell) -> None:
    for each in offers:
        tell(f"Not imported: {each.format}. To bring it in: {each.command}")


def offer(library: Library, offers: Iterable[Offer], tell: Tell, *, yes: bool, quiet: bool) -> None:
    """A source that cannot be read does not stop the set-up."""
    for each in offers:
        try:
            _offer(library, each, tell, yes=yes, quiet=quiet)
        except (InvalidInput, Refused) as error:
            each.fault = str(error)
            warn(f"Not imported: {each.format}. {error}")


def offer_legacy(library: Library, tell: Tell) -> list[tencentdb_sources.File]:
    """Only the person knows which project each of its sources belongs to."""
    files = tencentdb_sources.listing(library.workspace)
    for file in files:
        if file.fault:
            warn(file.fault)
        elif unbound := sum(not each.projects for each in file.sources):
            tell(
                f"The legacy database {file.path} has {counted(unbound, 'source')} without a "
                "project. `afterword source list` shows them. In the project that one belongs "
                "to, run: afterword source add --session KEY"
            )
    return files


def advise(plugins: Iterable[Predecessor], tell: Tell) -> list[Advice]:
    advice = predecessors.how_to_turn_off(plugins)
    for each in advice:
        names = ", ".join(each.plugins)
        tell(f"Still on in the Harness: {names}. To turn that off, {each.instruction}")
    if advice:
        tell("Then restart the Harness. The plugins' files and memory stay as they are.")
    return advice


def _holds(format: Format, path: Path) -> bool:
    with suppress(OSError, InvalidInput):
        return path.exists() and format.recognizes(path)
    return False


def _offer(library: Library, each: Offer, tell: Tell, *, yes: bool, quiet: bool) -> None:
    if not yes:
        with progress_bars() as progress:
            each.preview = library.import_file(each.path, progress=progress, dry_run=True)
        each.format = each.preview.format
        tell(f"Found: {each.format}, {each.path}. It would bring {_counts(each.preview)}.")
        if not (each.preview.imported or each.preview.carried):
            return
        if not ask("Import it?", yes=False, default=True):
            mention([each], tell)
            return
    tell(f"Importing {each.path}")
    with progress_bars() as progress:
        each.report = report = library.import_file(each.path, progress=progress)
    if not quiet:
        report_import(report)
    if report.warning:
        warn(report.warning)


def _counts(report: ImportReport) -> str:
    besides = "".join(f"; {what}: {count:,}" for what, count in report.carried.items())
    left_out = f"{report.skipped:,} skipped, {report.failed:,} failed"
    return f"{counted(report.imported, 'record')} ({left_out}){besides}"
