"""Lists what an undo or an export did not cover."""

from collections.abc import Sequence

from afterword.cli.output import say
from afterword.memory.leftovers import Leftover


def print_leftovers(heading: str, leftovers: Sequence[Leftover]) -> None:
    """All of them, since an undo cannot be asked again, and as lines, so commands can be copied."""
    if leftovers:
        say(heading, *(f"  {each}" for each in leftovers))
