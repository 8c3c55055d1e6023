"""The migration step of `setup`: imports other tools' memory and says how to disable them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from afterword.api.library import ImportReport, Library
from afterword.api.setup import ImportOffer, RequiredExport
from afterword.api.sources import TencentDBFile
from afterword.cli.output import progress_bars, warn
from afterword.cli.reports import report_import
from afterword.errors import HostError, InvalidInput, Refused
from afterword.hosts.dsh import layout, predecessors
from afterword.hosts.dsh.predecessors import DisableInstruction, Predecessor
from afterword.text.plurals import counted

Echo = Callable[[str], None]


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


def preview(library: Library, offer: ImportOffer) -> str:
    """Describe what an import would bring. It is "" for nothing, or if the source is unreadable."""
    with _reporting_faults(offer), progress_bars() as progress:
        offer.preview = report = library.import_file(offer.path, progress=progress, dry_run=True)
        offer.format = report.format
        if report.imported or report.carried:
            return f"{offer.format}, {offer.path}: {_format_counts(report)}"
    return ""


def run_import(library: Library, offer: ImportOffer, *, quiet: bool) -> None:
    with _reporting_faults(offer):
        with progress_bars() as progress:
            offer.report = report = library.import_file(offer.path, progress=progress)
        if not quiet:
            report_import(report)
        if report.warning:
            warn(report.warning)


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


@contextmanager
def _reporting_faults(offer: ImportOffer) -> Iterator[None]:
    """An unreadable source does not stop the set-up."""
    try:
        yield
    except (InvalidInput, Refused) as error:
        offer.fault = str(error)
        warn(f"Not imported: {offer.format}. {error}")


def _format_counts(report: ImportReport) -> str:
    extras = "".join(f"; {what}: {count:,}" for what, count in report.carried.items())
    left_out = f"{report.skipped:,} skipped, {report.failed:,} failed"
    return f"{counted(report.imported, 'record')} ({left_out}){extras}"
