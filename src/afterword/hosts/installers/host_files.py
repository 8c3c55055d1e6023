"""One host's settings files, opened together and committed together.

`uninstall` removes the files, objects and lists that it leaves empty. The exceptions, which the
settings cannot show, are recorded in a sidecar file; most installations need none.
"""

import json
from contextlib import suppress
from pathlib import Path

from afterword.host_specs.spec import HostSpec
from afterword.hosts import file_transaction
from afterword.hosts.installers.document import Document
from afterword.hosts.installers.json_document import JsonDocument
from afterword.hosts.installers.toml_document import TomlDocument

UNINSTALL_FILE = "afterword-uninstall.json"


def paths_of(spec: HostSpec) -> list[Path]:
    """Return the host's file of MCP servers, and then its file of hooks or our plugin."""
    assert spec.mcp and spec.hooks
    folder = spec.folder.path()
    return [spec.mcp.file(folder), folder / spec.hooks.file]


class HostFiles:
    """A host's MCP server settings and hook settings. Raises HostError if one cannot be read."""

    def __init__(self, spec: HostSpec) -> None:
        self._folder = spec.folder.path()
        self._empty_containers: dict[str, dict[str, str]] = {}
        self._created_folders = sum(
            not each.exists() for each in (self._folder, *self._folder.parents)
        )
        # Without the sidecar file, at most an empty object is lost.
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            sidecar = json.loads(file_transaction.read(self._folder / UNINSTALL_FILE) or b"")
            self._empty_containers = {
                name: {key: str(text) for key, text in parts.items()}
                for name, parts in sidecar["empty"].items()
            }
            self._created_folders = int(sidecar["folders"])
        servers_path, self.hooks_path = paths_of(spec)
        self.servers = self._open(servers_path)
        self.hooks: Document | None = None
        self.plugin: bytes | None = None
        """A host has one of these two."""
        if spec.hooks and spec.hooks.plugin:
            self.plugin = file_transaction.read(self.hooks_path)
        else:
            is_same = self.hooks_path == servers_path
            self.hooks = self.servers if is_same else self._open(self.hooks_path)

    def commit(self, *, is_installed: bool, dry_run: bool) -> tuple[str, ...]:
        contents = {self.servers.path: self.servers.content()}
        contents[self.hooks_path] = self.hooks.content() if self.hooks else self.plugin
        empty = {name: parts for name, parts in self._empty_containers.items() if parts}
        sidecar = (
            f"{json.dumps({'empty': empty, 'folders': self._created_folders}, indent=2)}\n".encode()
        )
        is_needed = is_installed and (empty or self._created_folders)
        contents[self._folder / UNINSTALL_FILE] = sidecar if is_needed else None
        return file_transaction.commit(contents, dry_run=dry_run)

    def remove_created_folders(self) -> None:
        with suppress(OSError):
            if self.hooks_path.parent != self._folder:
                self.hooks_path.parent.rmdir()
        with suppress(OSError):
            for folder in (self._folder, *self._folder.parents)[: self._created_folders]:
                folder.rmdir()

    def _open(self, path: Path) -> Document:
        kind = TomlDocument if path.suffix == ".toml" else JsonDocument
        return kind(path, self._empty_containers.setdefault(path.name, {}))
