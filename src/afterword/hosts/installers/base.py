"""`Installer`: what the command line needs to connect, check and disconnect a host."""

from collections.abc import Callable
from dataclasses import dataclass

from afterword.host_specs.spec import HostSpec
from afterword.hosts.reports import HostChange, HostState
from afterword.settings import Settings


@dataclass(frozen=True)
class InstallRequest:
    """The options of an install or uninstall."""

    settings: Settings
    profile: str | None = None
    dry_run: bool = False
    allow_tools: bool = False
    """Whether the host is to run the memory tools without asking."""


@dataclass(frozen=True)
class Installer:
    """A host's installer and health checks."""

    spec: HostSpec
    is_present: Callable[[], bool]
    install: Callable[[InstallRequest], HostChange]
    uninstall: Callable[[InstallRequest], HostChange]
    state: Callable[[], HostState]
    probe: Callable[[], HostState]
    plugin_folder: str | None = None
    """The name of the folder into which it copies a plugin."""
    serve: Callable[[], None] | None = None
    """Runs the engine for that plugin."""
