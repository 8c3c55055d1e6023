"""The hosts that can be connected."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from afterword.errors import HostError
from afterword.hosts.dsh import install as dsh
from afterword.hosts.dsh import server
from afterword.hosts.dsh.guard import fixed_places
from afterword.hosts.dsh.manifest import manifest
from afterword.hosts.installers import install, probe
from afterword.hosts.installers.specs import PLACES, HostSpec
from afterword.hosts.reports import HostChange, HostState
from afterword.locations import Locations
from afterword.settings import Settings


@dataclass(frozen=True)
class Request:
    settings: Settings
    profile: str | None = None
    dry_run: bool = False


@dataclass(frozen=True)
class Host:
    title: str
    is_present: Callable[[], bool]
    install: Callable[[Request], HostChange]
    uninstall: Callable[[Request], HostChange]
    state: Callable[[Settings | None], HostState]
    probe: Callable[[Settings | None], HostState]
    captures: bool = True
    next_step: str | None = None
    """What the person must do besides restarting it."""
    serve: Callable[[], None] | None = None


def _host_at(place: HostSpec) -> Host:
    def change(action: Callable[..., HostChange], request: Request) -> HostChange:
        if request.profile is not None:
            raise HostError(f"Only dsh takes --profile. Leave it out for {place.id}.")
        return action(place, request.settings, dry_run=request.dry_run)

    return Host(
        title=place.title,
        is_present=lambda: place.folder().is_dir() or place.servers_file(place.folder()).exists(),
        install=partial(change, install.install),
        uninstall=partial(change, install.uninstall),
        state=partial(probe.state, place),
        probe=partial(probe.probe, place),
        captures=place.hooks_file is not None,
        next_step=place.next_step,
    )


HOSTS: Mapping[str, Host] = {
    "dsh": Host(
        title="DeepSeek Harness",
        is_present=lambda: dsh.find_home() is not None,
        install=lambda asked: dsh.install(
            manifest(asked.settings, protected=fixed_places(Locations.find())),
            profile=asked.profile,
            dry_run=asked.dry_run,
        ),
        uninstall=lambda asked: dsh.uninstall(profile=asked.profile, dry_run=asked.dry_run),
        state=lambda _: dsh.state(),
        probe=lambda _: dsh.probe(),
        serve=server.main,
    ),
    **{place.id: _host_at(place) for place in PLACES},
}
