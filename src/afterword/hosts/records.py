"""What every host's installer reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HostChange:
    """The result of an install or uninstall. `files` are those written or removed."""

    host: str
    changed: bool
    files: tuple[str, ...]


@dataclass(frozen=True)
class HostState:
    """`state` is ok, not connected, incompatible, corrupt, timeout or unavailable."""

    host: str
    state: str
    detail: str
    remedy: str | None = None
