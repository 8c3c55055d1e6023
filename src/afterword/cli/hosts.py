"""Commands that connect, disconnect or serve a host."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from afterword.api.library import Library
from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, say
from afterword.host_specs.registry import HOOK_ADAPTERS, HOST_SPECS, either
from afterword.host_specs.spec import HostSpec
from afterword.settings import Settings

if TYPE_CHECKING:
    from afterword.hosts.installers.base import Installer
    from afterword.hosts.reports import HostChange

commands = typer.Typer()


def _label(spec: HostSpec) -> str:
    """Return a host's id, and its title too unless the id makes that obvious."""
    is_obvious = spec.title.lower().replace(" ", "-").startswith(spec.id)
    return spec.id if is_obvious else f"{spec.id} ({spec.title})"


_LABELS = [_label(spec) for spec in HOST_SPECS.values() if spec.is_installable]
HostName = Annotated[str, typer.Argument(metavar="HOST", help=f"{either(_LABELS)}.")]
Profile = Annotated[str | None, typer.Option(help="One Harness profile. All of them by default.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="List the files that would change, and change none.")
]
AllowTools = Annotated[
    bool, typer.Option("--allow-tools", help="Let the host run the memory tools without asking.")
]

_CAPTURE_NOTICES = {
    "work": "From now on, your and the assistant's messages are captured, with its shell commands, "
    "their error lines and the paths that it edits. Secrets are redacted. #private keeps a turn "
    "out, and `afterword config set capture off` all of them.",
    "conversation": "From now on, your and the assistant's messages are captured, with secrets "
    "redacted. #private keeps a turn out, and `afterword config set capture off` all of them.",
    "raw": "From now on, every event and log is captured as it is, secrets included.",
    "off": "Conversations are not captured, except in projects where you have turned that on.",
}
_STORAGE_NOTICE = (
    "What you ask it to remember and the model's own notes are stored. "
    "Recalled text is sent to the model's provider."
)


@commands.command()
def install(
    name: HostName,
    profile: Profile = None,
    allow_tools: AllowTools = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Connect a host."""
    with open_library() as library:
        change = connect(
            library,
            _find_host(name),
            profile=profile,
            allow_tools=allow_tools,
            dry_run=dry_run,
            quiet=as_json,
        )
    if as_json:
        print_json(change)


@commands.command()
def uninstall(
    name: HostName, profile: Profile = None, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Disconnect a host. The library is kept."""
    from afterword.hosts.installers.base import InstallRequest

    with open_library() as library:
        library.require_person("uninstall")
        host = _find_host(name)
        # Use the default settings, so that a broken settings file cannot block an uninstall.
        change = host.uninstall(InstallRequest(Settings(), profile, dry_run))
        if change.changed and profile is None and not dry_run:
            library.history.disallow(change.host)
        library_path = library.locations.library
    if as_json:
        print_json(asdict(change) | {"dry_run": dry_run})
    elif not change.changed:
        say(f"{host.spec.title} was not connected.")
    elif dry_run:
        say(f"Disconnecting {host.spec.title} would change:", *_file_lines(change))
    else:
        say(f"Disconnected {host.spec.title}; restart it. The library is kept: {library_path}")


@commands.command(hidden=True)
def engine(name: HostName) -> None:
    """Serve a host's plugin over standard input and output."""
    if (serve := _find_host(name).serve) is None:
        raise typer.BadParameter("this host uses `afterword mcp`", param_hint="HOST")
    serve()


@commands.command()
def hook(
    name: Annotated[str, typer.Argument(metavar="HOST", help=f"{either([*HOOK_ADAPTERS])}.")],
    event: Annotated[
        str | None, typer.Option(metavar="NAME", help="The event, for a host that does not say.")
    ] = None,
    _as_json: AsJson = False,
) -> None:
    """Answer the host's hook event that is on standard input. Always exits 0."""
    from afterword.hosts.hooks.entry import run

    run([name, *(["--event", event] if event else [])])


def connect(
    library: Library,
    host: "Installer",
    *,
    profile: str | None = None,
    allow_tools: bool = False,
    dry_run: bool = False,
    quiet: bool,
) -> dict[str, Any]:
    """Install Afterword into a host, print what changed, and return the result for `--json`."""
    from afterword.hosts.installers.base import InstallRequest

    if allow_tools:
        library.require_person("allow the memory tools")
    change = host.install(InstallRequest(library.settings.overall(), profile, dry_run, allow_tools))
    notices = [
        *privacy_notices(library),
        f"Restart {host.spec.title} to load Afterword, then check with: afterword doctor",
        *filter(None, [host.spec.next_step]),
    ]
    if not change.changed:
        lines = [f"{host.spec.title} is already connected.", *notices]
    elif dry_run:
        lines = [f"Connecting {host.spec.title} would change:", *_file_lines(change)]
    else:
        lines = [
            f"{host.spec.title} is now connected, through:",
            *_collapsed_file_lines(change, host.plugin_folder),
            *notices,
        ]
    if not quiet:
        say(*lines)
    return asdict(change) | {"dry_run": dry_run, "notes": notices}


def privacy_notices(library: Library) -> list[str]:
    """Say what a connected host has stored, and where that goes."""
    settings = library.settings.overall()
    return [_CAPTURE_NOTICES[settings.capture if settings.captures else "off"], _STORAGE_NOTICE]


def _file_lines(change: "HostChange") -> list[str]:
    return [f"  {path}" for path in change.files]


def _collapsed_file_lines(change: "HostChange", plugin_folder: str | None) -> list[str]:
    """List the changed files, with the plugin's folder collapsed to one line."""

    def collapse(file: Path) -> Path:
        return next((folder for folder in file.parents if folder.name == plugin_folder), file)

    return [f"  {path}" for path in dict.fromkeys(collapse(Path(file)) for file in change.files)]


def _find_host(name: str) -> "Installer":
    from afterword.hosts.installers.lookup import INSTALLERS  # The installers are slow to import.

    if name.lower() not in INSTALLERS:
        raise typer.BadParameter(f"choose from {', '.join(INSTALLERS)}", param_hint="HOST")
    return INSTALLERS[name.lower()]


@commands.command()
def mcp(
    project: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The project, whatever the client says.")
    ] = None,
    plugin: Annotated[str | None, typer.Option(metavar="HOST", hidden=True)] = None,
    _json: Annotated[bool, typer.Option("--json", help="No effect: MCP is JSON.")] = False,
) -> None:
    """Serve the memory tools to an MCP client over standard input and output."""
    # These are slow to import.
    from afterword.hosts.installers.probe import has_own_entries
    from afterword.hosts.mcp import idle_server, server

    if plugin and has_own_entries(_find_host(plugin).spec):
        idle_server.serve()
    else:
        server.serve(project)
