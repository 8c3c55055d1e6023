"""Adds Afterword to a host's settings, and removes it."""

from afterword.errors import HostError
from afterword.host_specs.spec import HostSpec
from afterword.hosts import instructions
from afterword.hosts.installers import (
    hook_commands,
    hook_entries,
    plugin_file,
    server_entry,
    tool_permissions,
)
from afterword.hosts.installers.base import InstallRequest
from afterword.hosts.installers.host_files import HostFiles
from afterword.hosts.reports import HostChange


def install(spec: HostSpec, request: InstallRequest) -> HostChange:
    """Add the MCP server and the hooks. Raises HostError, with nothing changed."""
    assert spec.mcp and spec.hooks
    files = HostFiles(spec)
    server_entry.add(spec.mcp, files.servers)
    if request.allow_tools:
        tool_permissions.add(spec, files)
    if files.hooks:
        hook_entries.add(spec.hooks, files.hooks)
    elif files.plugin and not plugin_file.command_in(files.plugin):
        raise HostError(f"{files.hooks_path} is another plugin. Rename it; no file was changed.")
    else:
        files.plugin = plugin_file.content(spec.hooks, hook_commands.words_for(spec.hooks, ""))
    changed = files.commit(is_installed=True, dry_run=request.dry_run)
    return HostChange(spec.id, bool(changed), changed)


def uninstall(spec: HostSpec, request: InstallRequest) -> HostChange:
    """Remove the MCP server, the hooks and any rules. Raises HostError, with nothing changed."""
    assert spec.mcp
    files, dry_run = HostFiles(spec), request.dry_run
    server_entry.remove(spec.mcp, files.servers)
    tool_permissions.remove(spec, files)
    if files.hooks:
        hook_entries.remove(files.hooks)
    elif plugin_file.command_in(files.plugin):
        files.plugin = None

    def remove_rules(*, dry_run: bool) -> tuple[str, ...]:
        return instructions.apply(spec.id, request.settings, remove=True, dry_run=dry_run).files

    # A dry run first, so that a refused instruction file leaves the settings unchanged too.
    planned = remove_rules(dry_run=True)
    changed = files.commit(is_installed=False, dry_run=dry_run)
    changed += planned if dry_run else remove_rules(dry_run=False)
    if changed and not dry_run:
        files.remove_created_folders()
    return HostChange(spec.id, bool(changed), changed)
