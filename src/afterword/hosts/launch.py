"""How a host starts Afterword: the interpreter and the library that an installer records."""

import os
import re
import sys
from pathlib import Path

from afterword.errors import HostError
from afterword.locations import HOME_VARIABLE

TEMPORARY_ENVIRONMENT = re.compile(
    r"/(archive|builds|environments)-v\d+/|/pipx/\.?cache/|/(\.cache|caches)/pipx/", re.IGNORECASE
)


def absolute(path: str) -> Path:
    """Expands `~` and `..` but keeps links, as the hosts do."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def command(module: str, *arguments: str) -> list[str]:
    """Return the command that runs a module. Raises HostError in a temporary environment."""
    return python("-m", module, *arguments)


def python(*arguments: str) -> list[str]:
    """Return the command that runs this interpreter. Raises HostError as `command` does."""
    # -P, so that a project's own `afterword` folder is never imported in place of ours.
    return [_interpreter(), "-P", *arguments]


def library_home() -> str | None:
    """Return AFTERWORD_HOME, which a host started from the desktop would not inherit."""
    home = os.environ.get(HOME_VARIABLE)
    return str(absolute(home)) if home else None


def _interpreter() -> str:
    # Following the link would lead out of the virtual environment.
    path = absolute(sys.executable)
    # uv tags every environment as a cache, so only a tag above the environment counts.
    cached = any((folder / "CACHEDIR.TAG").is_file() for folder in path.parents[2:])
    if not sys.executable or cached or TEMPORARY_ENVIRONMENT.search(path.as_posix()):
        raise HostError(
            f"{path} lies in a temporary environment, which a host could not rely on. "
            "Install Afterword with `uv tool install` or `pipx install`, or into a virtual "
            "environment, and run this again from there."
        )
    return str(path)
