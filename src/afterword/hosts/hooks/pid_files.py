"""Files by which a shell can tell that a host's MCP server answers its hooks.

Each is named for the host's process id, which is `$PPID` in a hook, and the server's.
"""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from afterword.files import make_private_folder
from afterword.locations import Locations

# With no file, the pattern stays as it is and `kill` fails. The event is read to its end, or the
# host would report a broken pipe.
_SCRIPT = (
    'for f in "$0/$PPID".*; do kill -0 "${f##*.}" 2>/dev/null || exec "$@"; done; '
    "exec cat >/dev/null"
)
# The host may use the person's shell, which need not be a POSIX one.
_PREFIX = ["exec", "sh", "-c"]


def unless_served(locations: Locations, command: Sequence[str]) -> str:
    """Return a shell line that runs the command unless all of the host's servers are running."""
    return shlex.join([*_PREFIX, _SCRIPT, str(_folder(locations)), *command])


def guarded_command(words: list[str]) -> list[str]:
    """Return the command that a line's words pass to a script. Others are returned as they are."""
    return words[len(_PREFIX) + 2 :] if words[: len(_PREFIX)] == _PREFIX else words


class PidFile:
    """This server's file."""

    def __init__(self, locations: Locations) -> None:
        self._path = _folder(locations) / own_name()

    def write(self) -> None:
        """Create the file if it is missing, and remove those of servers that have died."""
        if os.name != "posix" or self._path.exists():
            return
        with suppress(OSError):
            make_private_folder(self._path.parent.parent)
            self._path.parent.mkdir(exist_ok=True)
            self._path.touch()
            remove_those_of_the_dead(self._path.parent)

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def own_name() -> str:
    return f"{os.getppid()}.{os.getpid()}"


def remove_those_of_the_dead(folder: Path) -> None:
    """Remove the files that are named for a server which no longer runs. Raises OSError."""
    for path in folder.iterdir():
        try:
            os.kill(int(path.suffix[1:]), 0)
        except (OSError, ValueError, OverflowError):
            path.unlink(missing_ok=True)


def _folder(locations: Locations) -> Path:
    return locations.hooks / "servers"
