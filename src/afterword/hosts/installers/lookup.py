"""The installer of each host that can be connected."""

import pkgutil
from collections.abc import Callable, Mapping
from functools import partial

from afterword.errors import HostError
from afterword.host_specs.registry import HOST_SPECS, either
from afterword.host_specs.spec import HostSpec
from afterword.hosts.installers import install, probe
from afterword.hosts.installers.base import Installer, InstallRequest
from afterword.hosts.installers.host_files import paths_of
from afterword.hosts.reports import HostChange


def _settings_file_installer(spec: HostSpec) -> Installer:
    def change(action: Callable[..., HostChange], request: InstallRequest) -> HostChange:
        if request.profile is not None:
            hosts = either([each.id for each in HOST_SPECS.values() if each.has_profiles])
            raise HostError(f"Only {hosts} takes --profile. Leave it out for {spec.id}.")
        return action(spec, request)

    return Installer(
        spec,
        is_present=lambda: spec.folder.path().is_dir() or paths_of(spec)[0].exists(),
        install=partial(change, install.install),
        uninstall=partial(change, install.uninstall),
        state=partial(probe.state, spec),
        probe=partial(probe.probe, spec),
    )


INSTALLERS: Mapping[str, Installer] = {
    host: pkgutil.resolve_name(spec.installer) if spec.installer else _settings_file_installer(spec)
    for host, spec in HOST_SPECS.items()
    if spec.is_installable
}
