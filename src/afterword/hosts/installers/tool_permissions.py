"""Lets a host run the memory tools without asking. The write rules still hold for each call."""

from afterword.host_specs.spec import HostSpec
from afterword.hosts.installers import server_entry
from afterword.hosts.installers.host_files import HostFiles


def add(spec: HostSpec, files: HostFiles) -> None:
    """Add the permission, after the server's entry."""
    assert spec.mcp and spec.hooks
    entry_keys = spec.mcp.servers_key, server_entry.NAME
    files.servers.put(entry_keys, {**files.servers.get(entry_keys), **spec.mcp.allowing})
    if spec.hooks.allow_rule and files.hooks:
        keys, rule = spec.hooks.allow_rule
        listed = files.hooks.get(keys) or []
        if not isinstance(listed, list):
            raise files.hooks.shape_error(keys)
        if rule not in listed:
            files.hooks.put((*keys, len(listed)), rule)


def remove(spec: HostSpec, files: HostFiles) -> None:
    """Remove what is not part of the server's entry."""
    if spec.hooks and spec.hooks.allow_rule and files.hooks:
        keys, rule = spec.hooks.allow_rule
        if isinstance(listed := files.hooks.get(keys), list) and rule in listed:
            files.hooks.remove((*keys, listed.index(rule)))
