"""Adds Afterword to a host's settings, and removes it."""

from afterword.host_specs.spec import HostSpec
from afterword.hosts import instructions
from afterword.hosts.installers import hook_entries, server_entry
from afterword.hosts.installers.host_files import HostFiles
from afterword.hosts.reports import HostChange
from afterword.settings import Settings


def install(spec: HostSpec, settings: Settings, *, dry_run: bool = False) -> HostChange:
    """Add the MCP server, and the hooks or rules.

    Raises HostError, with nothing changed if any file is refused.
    """
    assert spec.mcp
    files = HostFiles(spec)
    server_entry.add(spec.mcp, files.servers)
    if spec.hooks and files.hooks:
        hook_entries.add(spec.hooks, files.hooks)
    return _commit(spec, files, settings, remove=False, dry_run=dry_run)


def uninstall(spec: HostSpec, settings: Settings, *, dry_run: bool = False) -> HostChange:
    """Remove the MCP server, and the hooks or rules.

    Raises HostError, with nothing changed if any file is refused.
    """
    assert spec.mcp
    files = HostFiles(spec)
    server_entry.remove(spec.mcp, files.servers)
    if files.hooks:
        hook_entries.remove(files.hooks)
    change = _commit(spec, files, settings, remove=True, dry_run=dry_run)
    if change.changed and not dry_run:
        files.remove_created_folders()
    return change


def _commit(
    spec: HostSpec, files: HostFiles, settings: Settings, *, remove: bool, dry_run: bool
) -> HostChange:
    def rules(*, dry_run: bool) -> tuple[str, ...]:
        if files.hooks:
            return ()
        return instructions.apply(spec.id, settings, remove=remove, dry_run=dry_run).files

    # A dry run first, so that a refused instruction file leaves the settings unchanged too.
    planned = rules(dry_run=True)
    changed = files.commit(is_installed=not remove, dry_run=dry_run)
    changed += planned if dry_run else rules(dry_run=False)
    return HostChange(spec.id, bool(changed), changed)
