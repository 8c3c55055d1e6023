"""Adds Afterword to a host's settings, and takes it out again."""

from afterword.hosts import instructions
from afterword.hosts.installers import hook_entries, server_entry
from afterword.hosts.installers.host_files import HostFiles
from afterword.hosts.installers.specs import HostSpec
from afterword.hosts.reports import HostChange
from afterword.settings import Settings


def install(place: HostSpec, settings: Settings, *, dry_run: bool = False) -> HostChange:
    """Raises HostError, with nothing changed if any file is refused."""
    host = HostFiles(place)
    server_entry.add(place, host.servers)
    if host.hooks:
        hook_entries.add(place, host.hooks)
    return _commit(place, host, settings, remove=False, dry_run=dry_run)


def uninstall(place: HostSpec, settings: Settings, *, dry_run: bool = False) -> HostChange:
    """Raises HostError, with nothing changed if any file is refused."""
    host = HostFiles(place)
    server_entry.remove(place, host.servers)
    if host.hooks:
        hook_entries.remove(host.hooks)
    change = _commit(place, host, settings, remove=True, dry_run=dry_run)
    if change.changed and not dry_run:
        host.remove_made_folders()
    return change


def _commit(
    place: HostSpec, host: HostFiles, settings: Settings, *, remove: bool, dry_run: bool
) -> HostChange:
    def rules(*, dry_run: bool) -> tuple[str, ...]:
        if host.hooks:
            return ()
        return instructions.apply(place.id, settings, remove=remove, dry_run=dry_run).files

    # Tried first, so that a refused instruction file leaves the settings as they are too.
    planned = rules(dry_run=True)
    changed = host.commit(is_installed=not remove, dry_run=dry_run)
    changed += planned if dry_run else rules(dry_run=False)
    return HostChange(place.id, bool(changed), changed)
