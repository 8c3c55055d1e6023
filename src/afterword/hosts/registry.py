"""The hosts that can be connected."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from afterword.hosts.dsh import install as dsh
from afterword.hosts.dsh import server
from afterword.hosts.dsh.manifest import manifest
from afterword.hosts.records import HostChange, HostState
from afterword.settings import Settings


@dataclass(frozen=True)
class Host:
    title: str
    is_present: Callable[[], bool]
    install: Callable[[Settings, str | None], HostChange]
    uninstall: Callable[[str | None], HostChange]
    state: Callable[[], HostState]
    probe: Callable[[], HostState]
    serve: Callable[[], None]


HOSTS: Mapping[str, Host] = {
    "dsh": Host(
        title="DeepSeek Harness",
        is_present=lambda: dsh.find_home() is not None,
        install=lambda settings, profile: dsh.install(manifest(settings), profile=profile),
        uninstall=lambda profile: dsh.uninstall(profile=profile),
        state=dsh.state,
        probe=dsh.probe,
        serve=server.main,
    )
}
