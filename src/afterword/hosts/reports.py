"""The result types of the hosts' installers and health checks."""

from dataclasses import dataclass

from afterword.errors import HealthState


@dataclass(frozen=True)
class HostChange:
    """The result of an install or uninstall. `files` are those written or removed."""

    host: str
    changed: bool
    files: tuple[str, ...]


@dataclass(frozen=True)
class HostState:
    """The health of a host's connection."""

    host: str
    state: HealthState
    detail: str
    remedy: str | None = None


class CheckFailed(Exception):
    """A failed check of an installation. A `remedy` of None means to install again."""

    def __init__(self, state: HealthState, detail: str, remedy: str | None = None) -> None:
        super().__init__(detail)
        self._state, self._remedy = state, remedy

    def to_state(self, host: str, reinstall: str) -> HostState:
        remedy = reinstall if self._remedy is None else self._remedy
        return HostState(host, self._state, str(self), remedy or None)
