"""A memory tool under test: Afterword or a peer."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks import sandbox

PEER_OPTION = {
    "nargs": 3,
    "metavar": ("NAME", "INSTALL", "CATCH_UP"),
    "help": "a peer, with the shell commands that install its hooks and read the logs",
}


@dataclass(frozen=True)
class Product:
    """A product, as the two shell commands that a replay needs."""

    name: str
    install: str
    """Registers its hooks and servers. `{host}` stands for `claude-code` or `codex`."""
    catch_up: str
    """Returns once it has read all the logs."""


def other_installation(afterword: Path) -> Product:
    """Another version of Afterword, given by its command."""
    command = shlex.quote(str(afterword.absolute()))
    catch_up = f"{command} harvest && {command} model install"
    return Product(str(afterword), f"{command} install {{host}}", catch_up)


_CATCH_UP = (
    f"import sys; sys.path.append({str(sandbox.ROOT)!r}); "
    "from benchmarks.replay.catch_up import catch_up; catch_up()"
)
THIS_INSTALLATION = Product(
    "Afterword",
    shlex.join([sys.executable, "-P", "-m", "afterword", "install", "{host}"]),
    shlex.join([sys.executable, "-P", "-c", _CATCH_UP]),
)
