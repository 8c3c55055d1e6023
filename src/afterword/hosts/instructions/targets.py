"""Finds the user-level instruction file that a host reads."""

import os
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.host_specs.registry import HOST_SPECS
from afterword.host_specs.spec import HostSpec
from afterword.hosts import file_transaction


class Target:
    """A host's instruction files, as they are on disk."""

    def __init__(self, host: HostSpec) -> None:
        self.host = host
        self.id = host.instructions.id or host.id

    @property
    def folder(self) -> Path:
        return self.host.folder.path()

    def is_present(self) -> bool:
        has_own_folder = bool(self.host.folder.default)
        return has_own_folder and os.path.isdir(self.folder)  # noqa: PTH112 - never raises

    def candidates(self) -> list[Path]:
        """Return every file that the host may read, in order of precedence."""
        spec = self.host.instructions
        names = [*filter(None, [spec.override]), *self._names()]
        fallback = [Path.home() / spec.fallback] if spec.fallback else []
        return [self.folder / name for name in names] + fallback

    def file(self) -> Path | None:
        """Return the file that the host reads now or, if none exists, the one to create."""
        spec = self.host.instructions
        for path in self.candidates():
            content = file_transaction.read(path)
            if content is not None and (content.strip() or path.name != spec.override):
                return path
        return self.folder / self._names()[0] if spec.names else None

    def _names(self) -> tuple[str, ...]:
        spec = self.host.instructions
        if spec.renamed_by:
            settings_file, find_name = spec.renamed_by
            if name := find_name(file_transaction.read(self.folder / settings_file) or b""):
                return (name,)
        return spec.names


# The hosts that get the MCP server are listed first.
TARGETS = {
    target.id: target
    for target in map(Target, sorted(HOST_SPECS.values(), key=lambda host: host.mcp is None))
}


def find_target(target_id: str) -> Target:
    """Return the target with this id. Also accepts the host's id, which `install` uses."""
    for target in TARGETS.values():
        if target_id.lower() in (target.id, target.host.id):
            return target
    raise InvalidInput(f"{target_id!r} is not a known host. Choose from {', '.join(TARGETS)}.")
