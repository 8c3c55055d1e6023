"""Registry of the hosts that can be connected."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from afterword.errors import HostError
from afterword.host_specs.registry import HOST_SPECS
from afterword.host_specs.spec import HostSpec
from afterword.hosts.dsh import install as dsh
from afterword.hosts.dsh import server
from afterword.hosts.dsh.guard import static_protected_paths
from afterword.hosts.dsh.manifest import manifest
from afterword.hosts.installers import install, probe
from afterword.hosts.installers.host_files import paths_of
from afterword.hosts.reports import HostChange, HostState
from afterword.locations import Locations
from afterword.settings import Settings


@dataclass(frozen=True)
class InstallRequest:
    """The options of an install or uninstall."""

    settings: Settings
    profile: str | None = None
    dry_run: bool = False


@dataclass(frozen=True)
class Host:
    """A host's installer and health checks."""

    title: str
    is_present: Callable[[], bool]
    install: Callable[[InstallRequest], HostChange]
    uninstall: Callable[[InstallRequest], HostChange]
    state: Callable[[Settings | None], HostState]
    probe: Callable[[Settings | None], HostState]
    captures: bool = True
    next_step: str | None = None
    """What the person must do besides restarting it."""
    serve: Callable[[], None] | None = None


def _host_from_spec(spec: HostSpec) -> Host:
    def change(action: Callable[..., HostChange], request: InstallRequest) -> HostChange:
        if request.profile is not None:
            raise HostError(f"Only dsh takes --profile. Leave it out for {spec.id}.")
        return action(spec, request.settings, dry_run=request.dry_run)

    return Host(
        title=spec.title,
        is_present=lambda: spec.folder.path().is_dir() or paths_of(spec)[0].exists(),
        install=partial(change, install.install),
        uninstall=partial(change, install.uninstall),
        state=partial(probe.state, spec),
        probe=partial(probe.probe, spec),
        captures=spec.hooks is not None,
        next_step=spec.next_step,
    )


HOSTS: Mapping[str, Host] = {
    "dsh": Host(
        title="DeepSeek Harness",
        is_present=lambda: dsh.find_home() is not None,
        install=lambda request: dsh.install(
            manifest(request.settings, protected=static_protected_paths(Locations.find())),
            profile=request.profile,
            dry_run=request.dry_run,
        ),
        uninstall=lambda request: dsh.uninstall(profile=request.profile, dry_run=request.dry_run),
        state=lambda _: dsh.state(),
        probe=lambda _: dsh.probe(),
        serve=server.main,
    ),
    **{spec.id: _host_from_spec(spec) for spec in HOST_SPECS.values() if spec.mcp},
}
