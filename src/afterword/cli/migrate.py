"""The migration step of `setup`: imports other tools' memory and says how to disable them."""

from collections.abc import Callable, Iterable

from afterword.api.library import ImportReport, Library
from afterword.api.setup import ImportOffer, RequiredExport
from afterword.api.sources import TencentDBFile
from afterword.cli.common import ask, ask_path
from afterword.cli.output import progress_bars, warn
from afterword.cli.reports import report_import
from afterword.errors import HostError, InvalidInput, Refused
from afterword.hosts.dsh import layout, predecessors
from afterword.hosts.dsh.predecessors import DisableInstruction, Predecessor
from afterword.text.plurals import counted

Echo = Callable[[str], None]

_OTHER_SOURCES = "Markdown notes, or another tool's export"


def find_plugins() -> list[Predecessor]:
    """Return the other memory plugins in DeepSeek Harness. A failure is only a warning."""
    try:
        return predecessors.find(home) if (home := layout.find_home()) else []
    except HostError as error:
        warn(f"The Harness's other memory plugins could not be looked for. {error}")
        return []


def print_export_hints(exports: Iterable[RequiredExport], echo: Echo) -> None:
    """Print how to export and import each tool's memory later."""
    for each in exports:
        echo(f"Not imported: {each.tool}. To bring it in, {each.how}. Then: {each.command}")
    echo(f"To bring in {_OTHER_SOURCES}: afterword import PATH")


def ask_for_files(
    library: Library, exports: Iterable[RequiredExport], echo: Echo, *, quiet: bool
) -> list[ImportOffer]:
    """Prompt for each tool's export and then for any other file, and offer to import each."""
    offers: list[ImportOffer] = []

    def prompt_for(title: str, question: str) -> bool:
        """Prompt until a path is readable or the person skips. Returns False for a skip."""
        while path := ask_path(f"{question} (Enter skips)"):
            offers.append(source := ImportOffer(title, str(path)))
            offer_imports(library, [source], echo, yes=False, quiet=quiet)
            if not source.fault:
                return True
        return False

    project_name = library.projects.display_name()
    echo(f"A file that you name next goes to the project {project_name}, unless it names its own.")
    for each in exports:
        echo(f"Found: {each.tool}. To bring it in, {each.how}.")
        if not prompt_for(each.tool, "The exported file"):
            echo(f"To import it later: {each.command}")
    prompt_for("the file or folder", f"A file or folder with {_OTHER_SOURCES}")
    return offers


def print_import_hints(offers: Iterable[ImportOffer], echo: Echo) -> None:
    """Print the command that imports each source later."""
    for each in offers:
        echo(f"Not imported: {each.format}. To bring it in: {each.command}")


def offer_imports(
    library: Library, offers: Iterable[ImportOffer], echo: Echo, *, yes: bool, quiet: bool
) -> None:
    """Preview, confirm and import each source. An unreadable one does not stop the setup."""
    for each in offers:
        try:
            _offer_import(library, each, echo, yes=yes, quiet=quiet)
        except (InvalidInput, Refused) as error:
            each.fault = str(error)
            warn(f"Not imported: {each.format}. {error}")


def report_tencentdb_sources(library: Library, echo: Echo) -> list[TencentDBFile]:
    """Report the TencentDB sources that are bound to no project, and return all databases.

    Nothing is bound here, because only the person knows which project a source belongs to.
    """
    files = library.sources.tencentdb_files()
    for file in files:
        if file.fault:
            warn(file.fault)
        elif unbound := sum(not each.projects for each in file.sources):
            echo(
                f"The legacy database {file.path} has {counted(unbound, 'source')} without a "
                "project. `afterword source list` shows them. In the project that one belongs "
                "to, run: afterword source add --session KEY"
            )
    return files


def print_disable_advice(plugins: Iterable[Predecessor], echo: Echo) -> list[DisableInstruction]:
    """Print and return the instructions for disabling the other memory plugins."""
    advice = predecessors.disable_instructions(plugins)
    for each in advice:
        names = ", ".join(each.plugins)
        echo(f"Still on in the Harness: {names}. To turn that off, {each.instruction}")
    if advice:
        echo("Then restart the Harness. The plugins' files and memory stay as they are.")
    return advice


def _offer_import(
    library: Library, item: ImportOffer, echo: Echo, *, yes: bool, quiet: bool
) -> None:
    if not yes:
        with progress_bars() as progress:
            item.preview = library.import_file(item.path, progress=progress, dry_run=True)
        item.format = item.preview.format
        echo(f"Found: {item.format}, {item.path}. It would bring {_format_counts(item.preview)}.")
        if not (item.preview.imported or item.preview.carried):
            return
        if not ask("Import it?", yes=False, default=True):
            print_import_hints([item], echo)
            return
    echo(f"Importing {item.path}")
    with progress_bars() as progress:
        item.report = report = library.import_file(item.path, progress=progress)
    if not quiet:
        report_import(report)
    if report.warning:
        warn(report.warning)


def _format_counts(report: ImportReport) -> str:
    extras = "".join(f"; {what}: {count:,}" for what, count in report.carried.items())
    left_out = f"{report.skipped:,} skipped, {report.failed:,} failed"
    return f"{counted(report.imported, 'record')} ({left_out}){extras}"
